"""This package builds commits of the repository in the current folder. That repository is only read."""
