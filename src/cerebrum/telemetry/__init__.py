"""Logs, metrics and traces. Activities and servers emit them, and workflow code never does."""
