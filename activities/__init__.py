"""Temporal activities: the steps of a job that touch the outside."""
