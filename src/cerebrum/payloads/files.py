from cerebrum.payloads.workspace import Files  # noqa: F401 (shim)
