"""What changed between releases or measurements."""
