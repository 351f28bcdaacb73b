"""Writes, tightens and lints threshold files."""
