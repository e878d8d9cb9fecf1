"""The checks on a scenario that span several fields or files."""
