"""Finds which layer loses a quantised network its accuracy, and measures fixes."""
