"""Gates, at which a job waits for a person's decision."""
