"""Writes suggestions to files: all that may be shown, or the lists of many queries."""
