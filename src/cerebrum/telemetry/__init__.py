"""Logs, metrics and traces. They are made in steps and servers, never in a workflow."""
