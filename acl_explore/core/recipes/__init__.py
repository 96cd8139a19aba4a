"""Recipes: what a runtime does to one element, as a sequence of named steps."""
