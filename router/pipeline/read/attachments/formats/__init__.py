"""One module for each file format. Its `convert` turns a file into MIME, for the mail reader.

These run only in the converter's process, so they may raise, hang or run out of memory.
"""
