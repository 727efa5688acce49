"""The daemon beside its peers, on a real broker."""
