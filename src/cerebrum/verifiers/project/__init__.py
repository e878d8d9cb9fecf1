"""Support for the verifiers that build, lint and test a project."""
