"""One package for each family of runtimes: its rules, and its choice of steps."""
