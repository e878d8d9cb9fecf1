"""Comparing an output with the expected answer, for the built-in scorers."""
