"""The loop from source to sink, and its operation."""
