"""Puts the judgement of each rule into words."""
