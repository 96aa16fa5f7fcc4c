"""These checks come before a sweep starts, or on its first clusters."""
