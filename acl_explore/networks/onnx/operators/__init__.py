"""The conversion of each ONNX operator that has an equivalent Case."""
