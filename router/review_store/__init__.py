"""The routed messages that `router serve` keeps, for review."""
