"""Files that hold many messages: mbox, archives, JSON Lines and tables."""
