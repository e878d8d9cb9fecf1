"""A plain Temporal worker for the services in TEMPORAL_ADDRESS, DATABASE_URL and REDIS_URL."""

from cerebrum.runtime.worker import main

if __name__ == "__main__":
    main()
