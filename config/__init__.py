"""The bundled model catalog and team controls."""
