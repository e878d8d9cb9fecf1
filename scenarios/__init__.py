"""The bundled scenarios and their prompts."""
