"""The typed values that travel between clients, workflows and activities."""
