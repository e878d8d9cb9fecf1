"""The local stack: embedded Temporal, Postgres, Redis and Ollama, and their supervisor."""
