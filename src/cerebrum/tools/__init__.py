"""What a model, or a `tool` level, can call."""
