"""The engine's rules, as pure functions."""
