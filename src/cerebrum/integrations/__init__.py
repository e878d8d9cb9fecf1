"""Outside services that Cerebrum acts on: Vercel and Slack."""
