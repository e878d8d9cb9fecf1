"""Running a level. To add a kind of level, start in `kinds.py`."""
