"""The language of an edge's `when`."""
