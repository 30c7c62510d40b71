"""Face templates, their similarity and their quality."""
