"""The groups in unlabelled messages, named by their words."""
