"""The memory of recent messages, and what it is for: following threads and marking repeats."""
