"""Immutable releases: their artifacts, manifest, loading, promotion and retention."""
