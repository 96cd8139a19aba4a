"""Arm Compute Library: its CPU kernels and its test suite's reference."""
