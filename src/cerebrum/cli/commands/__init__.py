"""The commands, grouped by subject. `cli/main.py` lists them."""
