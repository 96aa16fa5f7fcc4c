"""What loads a cluster in a trial: a scenario or a script."""
