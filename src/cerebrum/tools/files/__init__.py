"""The workspace tools, which work on a job's files."""
