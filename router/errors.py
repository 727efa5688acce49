"""The errors that cross from one part of the program to another."""


class RouterError(Exception):
    """A mistake in input, configuration or environment. The command line prints it and exits 1."""


class TransientError(Exception):
    """The step failed and lost nothing. The daemon waits, then tries the batch again."""


class RouterWarning(UserWarning):
    """Something that the user should know, though the work goes on."""
