"""Choosing a capability for a request, by pattern and then by meaning."""
