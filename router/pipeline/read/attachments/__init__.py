"""Attached files: which format each has, and how it becomes MIME."""
