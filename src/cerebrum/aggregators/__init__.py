"""The built-in aggregators, which join the results of a fan-out. Add one to `built_in.py`."""
