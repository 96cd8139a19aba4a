"""Atomic writes, NumPy files, case files, images and generated code."""
