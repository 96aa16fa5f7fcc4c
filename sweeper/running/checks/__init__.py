"""What is checked before a sweep starts, and on its first clusters."""
