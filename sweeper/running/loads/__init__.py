"""A trial loads its cluster with a scenario or with a script."""
