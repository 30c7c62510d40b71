"""Baseline classifiers for comparison with LDMR. Those from the LDMR paper are re-implementations."""
