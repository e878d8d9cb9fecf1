"""The replay gate."""
