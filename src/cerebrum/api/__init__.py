"""The HTTP server (JSON API, web pages and Slack endpoint) and its Python client."""
