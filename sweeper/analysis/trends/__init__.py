"""Follows metrics over many runs."""
