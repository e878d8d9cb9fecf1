"""Measuring a scenario on a data set, and tuning its models."""
