"""Says where the time went under a regression."""
