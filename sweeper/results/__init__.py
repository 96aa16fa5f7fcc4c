"""Defines results and their metrics, and reads and writes them."""
