from cerebrum.cli.job_options import project_fields  # noqa: F401 (shim)
