"""The `brain` workflow type, which routes a request and runs its tasks."""
