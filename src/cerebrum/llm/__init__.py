"""Calls to language models: the client interface, its configuration and the provider adapters."""
