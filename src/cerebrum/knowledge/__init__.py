"""The team's knowledge: ingesting, embedding, indexing and searching documents and notes."""
