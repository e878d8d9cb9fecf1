"""Postgres, which is the record, and Redis, which relays it."""
