"""Makes reports, charts and exports. They format; they never decide."""
