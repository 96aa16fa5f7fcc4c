"""Follows a regression to its cause: the phase, the role, the kind of cost, and the function."""
