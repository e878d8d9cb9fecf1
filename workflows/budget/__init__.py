"""A job's limits on money, tokens and time."""
