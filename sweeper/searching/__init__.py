"""A search is a loop that chooses its next sweep from the results so far."""
