"""Finding the cheapest cascade for a level, and writing it into its scenario."""
