"""Finds out what can be measured on a target, and what a bug report needs."""
