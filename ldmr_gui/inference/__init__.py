"""ONNX sessions and model files."""
