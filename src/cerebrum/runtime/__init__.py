"""The worker process: what it connects to and what it runs."""
