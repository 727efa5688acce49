"""Pretrained knowledge of words and sentences. Only training uses it."""
