"""Workspaces: a job's files, stored as git commits that any worker can check out."""
