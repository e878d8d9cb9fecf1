"""The built-in verifiers."""
