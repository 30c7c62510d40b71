"""Views and actions for reviewing and labeling many faces, shared by the tabs."""
