"""Reading processes into snapshots. Nothing else in the package touches a process."""
