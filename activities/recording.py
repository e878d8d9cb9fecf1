from cerebrum.activities.opening import close_record  # noqa: F401 (shim)
