"""This package writes a sweep's output folder, and what is stored there beside the numbers."""
