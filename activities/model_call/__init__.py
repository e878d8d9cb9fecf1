"""The activity that calls a model, and its helpers."""
