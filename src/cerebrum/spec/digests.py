from cerebrum.spec.bundle import level_digests  # noqa: F401 (shim)
