"""Threshold files, their rules and the verdicts on them."""
