"""The Photos tab, which clusters and labels the faces in directories of unlabeled photos."""
