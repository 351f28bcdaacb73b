"""Finds an image's files and its dex files, and places it as ART's loader does."""
