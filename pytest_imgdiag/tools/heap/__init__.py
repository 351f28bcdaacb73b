"""The output of ``imgdiag heap``."""
