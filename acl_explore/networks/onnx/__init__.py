"""The .onnx file format."""
