"""Each module runs as `python -m benchmarks.NAME` and prints ratios measured side by side in that run."""
