"""Finds and reads what a process has besides its images."""
