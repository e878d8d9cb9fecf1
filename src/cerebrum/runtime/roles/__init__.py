"""One module for each of the worker's roles, each with a `serve` function."""
