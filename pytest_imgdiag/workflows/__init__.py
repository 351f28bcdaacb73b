"""What the plugin and the command line both do."""
