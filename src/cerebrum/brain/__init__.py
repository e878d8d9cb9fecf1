"""Routing a sentence to a capability, and learning from the outcome."""
