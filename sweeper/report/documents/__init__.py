"""Builds each kind of report as a Document."""
