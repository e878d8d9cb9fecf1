"""The engine's decisions, as pure functions."""
