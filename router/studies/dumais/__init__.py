"""The experiments of Dumais, Platt, Heckerman and Sahami (1998)."""
