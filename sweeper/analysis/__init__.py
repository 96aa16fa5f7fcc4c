"""Draws conclusions from results: statistics, verdicts, limits, scaling and history."""
