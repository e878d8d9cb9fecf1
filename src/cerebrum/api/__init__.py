"""The HTTP API and what is served beside it."""
