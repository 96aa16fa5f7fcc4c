"""Typed results: the metric table, the block parser, other tools' formats, and the store."""
