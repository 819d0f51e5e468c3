"""Explains a suggestion list, for a real user or for a regression case."""
