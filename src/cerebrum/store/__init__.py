"""Storage: Postgres holds every record, and Redis relays events and tracks rate limits."""
