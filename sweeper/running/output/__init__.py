"""The folder that a sweep writes, and what is stored in it beside the numbers."""
