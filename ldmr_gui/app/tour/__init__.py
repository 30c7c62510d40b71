"""The guided tour, whose steps span the tabs."""
