"""Stores the cleaned rows of each log file, and validates new files."""
