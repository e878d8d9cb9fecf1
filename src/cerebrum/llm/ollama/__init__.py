"""Local models, which run in Ollama."""
