"""The sandbox in which a project's untrusted code runs."""
