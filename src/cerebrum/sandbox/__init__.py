"""Running a project's code, which nobody has vouched for."""
