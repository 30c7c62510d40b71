"""Face alignment, and ONNX networks that map an aligned crop to an embedding."""
