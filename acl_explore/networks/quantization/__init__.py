"""Quantises a float graph, and changes the quantisation of single layers."""
