"""One model call: selecting models, falling back between them, and sending."""
