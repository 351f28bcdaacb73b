"""The store of recorded releases."""
