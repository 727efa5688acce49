"""Route email and news by topic."""
