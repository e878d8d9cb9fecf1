"""Runs fixtures on a worker of their own. Production workers import none of this."""
