"""The ``imgdiag`` command."""
