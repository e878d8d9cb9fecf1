"""The activities of a `brain` job."""
