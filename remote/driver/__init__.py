"""The driver plays a scenario against a running cluster, and prints the trial's KEY=VALUE block.

It owns every clock and loop, so that all schedulers are timed alike.
"""
