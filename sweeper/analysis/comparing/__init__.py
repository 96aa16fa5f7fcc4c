"""Judges candidates against a baseline."""
