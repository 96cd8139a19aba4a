"""Faulty outputs, made without any of the diagnoser's code."""
