"""Unlabelled messages: how they lie, and which topic each probably has."""
