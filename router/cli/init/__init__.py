"""`router init`: from a few answers to a trained model and a configuration."""
