"""HPROF dumps, Android's and the JDK's."""
