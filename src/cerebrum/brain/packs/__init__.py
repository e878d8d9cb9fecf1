"""Packs: the tools of an MCP server, or the operations of an OpenAPI document, as capabilities."""
