"""SPLRR, the baseline graphs, label propagation and layout. Equation numbers refer to the SPLRR paper."""
