"""Applies live trends to a release: which queries they add, and how they change the scores."""
