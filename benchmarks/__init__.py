"""Measurements against peers. They are no part of the installed package."""
