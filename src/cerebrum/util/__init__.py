"""Helpers for text, JSON values, URLs, file locks, HTTP clients and redaction."""
