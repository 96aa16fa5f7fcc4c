"""A trial runs on a fresh cluster, a warm one, or one that already exists."""
