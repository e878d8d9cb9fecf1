"""The plugin interface, and the code that loads and runs plugins."""
