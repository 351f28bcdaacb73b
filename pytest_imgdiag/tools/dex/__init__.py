"""The output of ``imgdiag dex``."""
