"""Real regressions from the schedulers' own histories, and whether a default sweep catches them."""
