"""Real things to test against, for the tests and the benchmarks."""
