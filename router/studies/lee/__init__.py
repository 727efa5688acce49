"""The experiments of Lee (2001)."""
