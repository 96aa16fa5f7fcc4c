"""Flags, SWEEPER_* variables and sweeper.toml become Settings, and Settings become a frozen plan."""
