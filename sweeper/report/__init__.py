"""Reports, charts and exports. They format; they never decide."""
