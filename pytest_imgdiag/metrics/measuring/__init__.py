"""Makes a Report of a Snapshot."""
