"""Flags, SWEEPER_* variables and sweeper.toml, which all end in one frozen Settings."""
