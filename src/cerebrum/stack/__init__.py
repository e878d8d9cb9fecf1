"""The embedded services and their supervisor."""
