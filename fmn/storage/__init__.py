"""Paths and URIs, atomic writes, and the layout of an output directory."""
