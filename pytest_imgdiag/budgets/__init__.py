"""Threshold files, verdicts and release history."""
