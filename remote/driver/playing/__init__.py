"""These modules play a scenario while the clock runs, and write what they see in the ledger."""
