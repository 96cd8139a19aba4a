"""One module per fuzz suite. Each defines `SUITE`, a `tests.support.fuzzing.Suite`."""
