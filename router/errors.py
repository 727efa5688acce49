"""The error that users are meant to see."""


class RouterError(Exception):
    """A mistake in input, configuration or environment. The command line prints it and exits 1."""
