"""Types, recipes, registries, analysis, file I/O and `Case`."""
