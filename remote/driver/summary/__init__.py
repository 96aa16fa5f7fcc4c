"""These modules turn the ledger into metrics and tables, after the clock has stopped."""
