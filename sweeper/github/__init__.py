"""This package gets builds from GitHub's artifacts and releases, comments on PRs, and runs the workflow's steps."""
