"""The registry of capabilities: loading, validation and patterns."""
