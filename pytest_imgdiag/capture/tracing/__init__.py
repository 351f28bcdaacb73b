"""Records the page faults of zygotes and their children, to learn who wrote each page."""
