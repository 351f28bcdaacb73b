"""Generates the parts of the manual that follow from the code. Run ``python -m docgen``."""
