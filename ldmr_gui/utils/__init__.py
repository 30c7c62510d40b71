"""Code with no domain knowledge."""
