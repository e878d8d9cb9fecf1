"""The `cerebrum` command."""
