"""Builds that are made from the commits of the repository in the current folder. That repository is only read."""
