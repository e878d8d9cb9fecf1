"""Retrieval: the Qdrant index, BM25 and hybrid ranking."""
