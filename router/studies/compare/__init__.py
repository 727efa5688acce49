"""Every method and the router's default, on a user's own data."""
