"""What was read from a target, and its file. Nothing here touches a process."""
