"""Log file discovery, format detection and parsing into rows with one schema."""
