"""Profilers find where a cluster spends its CPU time, and where its threads wait."""
