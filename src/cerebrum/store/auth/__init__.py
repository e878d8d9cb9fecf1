"""API tokens and browser sessions."""
