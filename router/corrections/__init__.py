"""What users teach: the corrections file, and what stands in it."""
