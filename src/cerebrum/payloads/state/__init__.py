"""The state that a job keeps in its workflow."""
