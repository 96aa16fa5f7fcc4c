"""Loops that choose the next sweep from the last."""
