"""Messages with their right topics: how they arrive, and where they are kept."""
