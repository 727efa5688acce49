"""Watching what a daemon publishes, without disturbing it."""
