"""A first model from descriptions, a few examples and unlabelled messages."""
