"""The built-in kinds of target."""
