"""Agent flows described in YAML and run as durable Temporal workflows."""
