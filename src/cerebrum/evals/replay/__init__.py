"""Answering a replay's model calls, tool calls and gates from a fixture."""
