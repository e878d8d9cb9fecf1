"""The operations of the `cerebrum` target, over the functions that the CLI and the API call."""
