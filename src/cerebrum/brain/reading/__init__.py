"""Reading a request without a model: its form, its verb, its values and its other words."""
