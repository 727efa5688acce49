"""A raw message to the text that a person would see."""
