"""Explanations and plots, drawn for a person."""
