"""Compiling, starting, forking, retrying and scheduling jobs."""
