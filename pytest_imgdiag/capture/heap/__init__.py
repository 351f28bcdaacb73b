"""Reads the heap of a live process."""
