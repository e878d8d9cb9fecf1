from cerebrum.spec.outline import flowchart  # noqa: F401 (shim)
