"""Outside programs, installed on first use into a cache that every home shares."""
