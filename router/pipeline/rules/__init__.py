"""Overruling the model: which rules match a message, and what they do to its decision."""
