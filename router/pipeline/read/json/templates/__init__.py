"""What the reader does with a record, learned once for all the records that are laid out alike."""
