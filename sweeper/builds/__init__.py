"""Builds: where they come from, how they are unpacked, and the hash that identifies them."""
