"""HTTP requests as a sink."""
