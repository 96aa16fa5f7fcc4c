"""jinja2 templates, one for each form that a Document can take."""
