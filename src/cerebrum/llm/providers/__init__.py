"""One adapter for each wire protocol. To add one, start at `registry.py`."""
