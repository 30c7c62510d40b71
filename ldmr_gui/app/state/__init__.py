"""The models that the tabs share. They contain no widgets."""
