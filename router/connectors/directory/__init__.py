"""A watched directory as a source, and a directory of topics as a sink."""
