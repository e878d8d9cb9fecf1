from cerebrum.spec.scenario import JudgeParams  # noqa: F401 (shim)
