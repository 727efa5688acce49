"""What users teach, and the file that holds it."""
