"""A profiler samples where a controller spends its CPU time."""
