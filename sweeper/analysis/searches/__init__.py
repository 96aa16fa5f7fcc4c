"""Describes what the searches for a commit and for the highest rate found."""
