"""The command line: the commands, their shared options, and what they print."""
