"""The starting points that are offered beside the demo gallery."""
