"""Training the router from examples and rewards."""
