"""The worker's roles: what each connects to and what it runs."""
