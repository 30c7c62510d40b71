"""LDMR with illumination-invariant features, a shortlist aligned to the probe, and down-weighted occlusions."""
