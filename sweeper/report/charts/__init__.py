"""Draws the charts of an HTML report."""
