"""The jobs that only the command line offers, each with its text and its JSON."""
