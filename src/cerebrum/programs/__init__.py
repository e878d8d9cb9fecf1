"""External programs, installed on first use into a cache that all homes share."""
