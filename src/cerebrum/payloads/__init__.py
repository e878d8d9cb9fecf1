"""The typed values that clients, workflows and activities exchange."""
