"""Reading YAML files, with line numbers for error messages."""
