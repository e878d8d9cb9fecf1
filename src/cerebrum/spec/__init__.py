"""The scenario file: its model, its languages, and how it is loaded and checked."""
