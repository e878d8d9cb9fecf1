"""The activities that retrieve, search and ingest knowledge."""
