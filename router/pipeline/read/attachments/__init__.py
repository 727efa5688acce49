"""Mail whose text is in an attached file: which files to open, and how to open them safely."""
