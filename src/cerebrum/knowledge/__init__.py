"""The team's knowledge: reading it, embedding it, storing it and searching it."""
