"""Whole networks: graphs whose layers are Cases."""
