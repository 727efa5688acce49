"""The corrections file, which the daemon adds to and training reads."""
