"""The two papers' methods, their reproduction on Reuters, and a comparison on any data."""
