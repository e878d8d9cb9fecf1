"""Deterministic workflow code: the interpreter that runs a job's plan."""
