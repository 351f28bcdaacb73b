"""Judges a report by rules, and says why a rule failed."""
