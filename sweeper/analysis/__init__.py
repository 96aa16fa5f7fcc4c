"""Statistics, verdicts, limits, scaling and history. Pure functions of results."""
