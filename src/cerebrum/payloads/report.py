from cerebrum.payloads.stages import Report, SuiteChanges  # noqa: F401 (shim)
