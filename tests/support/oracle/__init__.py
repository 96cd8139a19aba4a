"""Clients of the real libraries, which the models are tested against."""
