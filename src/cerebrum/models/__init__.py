"""The model catalog, and one adapter for each wire protocol."""
