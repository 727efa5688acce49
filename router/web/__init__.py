"""`router serve`: the review page and the HTTP API."""
