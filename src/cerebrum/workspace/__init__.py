"""A job's files, as commits that any worker can rebuild."""
