"""What routing keeps in Postgres, Redis and Qdrant."""
