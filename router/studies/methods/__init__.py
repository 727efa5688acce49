"""Classifiers that score whole texts: the five of Dumais and others, and Lee's baselines."""
