"""Which pages of a dex file its classes need."""
