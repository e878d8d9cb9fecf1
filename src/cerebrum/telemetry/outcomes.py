from cerebrum.telemetry.metrics import outcome_of  # noqa: F401 (shim)
