"""Finds rules and entries that are valid but cannot do what they seem to."""
