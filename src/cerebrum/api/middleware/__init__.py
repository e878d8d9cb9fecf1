"""What runs before the router: authentication, and the rate and size limits."""
