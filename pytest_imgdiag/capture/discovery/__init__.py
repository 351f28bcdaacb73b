"""Finds the selected processes, their zygotes, their images and those images' files."""
