"""Lists for dex2oat's ``--dirty-image-objects``."""
