"""Decisions to destinations."""
