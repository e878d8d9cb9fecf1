"""The worker process: its entry point, its roles, and the replay of fixtures."""
