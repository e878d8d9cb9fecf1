"""Running the SQL of `database` targets, for one tenant."""
