"""Temporal activities: the parts of a job that do I/O."""
