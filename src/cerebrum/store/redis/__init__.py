"""What Cerebrum keeps in Redis: relayed events, streamed tokens and rate limits."""
