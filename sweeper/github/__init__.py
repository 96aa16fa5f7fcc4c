"""GitHub: builds from its artifacts and releases, the PR comment, and the workflow's logic."""
