"""Arithmetic and loops: arrays and scalars in, arrays out. Imports nothing of acl_explore."""
