"""Memory-mapped lookup structures: tables, sorted terms, prefixes and vectors."""
