"""The charts of an HTML report."""
