"""Pixel operations, face crops, illumination-invariant features and synthetic occlusions."""
