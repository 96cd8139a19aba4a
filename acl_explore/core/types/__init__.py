"""Data types, quantisation parameters, shapes and tensors."""
