"""Saturation, error and timing."""
