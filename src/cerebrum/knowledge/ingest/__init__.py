"""Ingestion: reading documents, chunking them and storing the chunks."""
