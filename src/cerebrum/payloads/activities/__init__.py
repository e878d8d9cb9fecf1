"""Each activity's name, request and result."""
