"""The scenario file: its model, its languages and its validation."""
