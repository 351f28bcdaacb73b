"""What should change, and how much memory each change gives back."""
