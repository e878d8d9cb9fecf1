"""The Brain: it routes a request to a capability, runs its target, and learns from rewards."""
