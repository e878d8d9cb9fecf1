"""Verifiers, aggregators, tools and prompt builders, and how they are found."""
