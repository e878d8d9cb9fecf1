"""The client for tools on MCP servers."""
