"""The model catalog's entries, and pure functions over them: prices, effort and patterns."""
