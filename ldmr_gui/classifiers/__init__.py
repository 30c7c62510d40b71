"""LDMR, its robust variant and the baseline classifiers, behind one interface."""
