"""The tools that a model or a `tool` level can call. `toolbox.py` says how to add one."""
