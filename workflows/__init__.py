"""Deterministic workflow code: the interpreter that walks a plan."""
