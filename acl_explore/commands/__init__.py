"""One module for each command. Each imports the toolkit inside `run`, so `--help` is quick."""
