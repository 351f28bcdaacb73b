"""Dex containers, name tables, sections, profiles and class layout."""
