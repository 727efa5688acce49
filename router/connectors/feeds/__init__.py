"""RSS, Atom and JSON feeds: as a source, as an output and as training data."""
