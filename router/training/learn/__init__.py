"""A new model from the training data and the corrections."""
