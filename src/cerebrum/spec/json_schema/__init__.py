"""JSON Schema validation of replies and job inputs."""
