"""Runs a plan: the checks before it, the order of its trials, their clusters, and the output folder."""
