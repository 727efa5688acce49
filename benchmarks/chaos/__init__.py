"""Faults thrown at running daemons, and an audit of what they published."""
