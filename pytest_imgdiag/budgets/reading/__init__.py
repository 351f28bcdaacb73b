"""Reads threshold files into rules."""
