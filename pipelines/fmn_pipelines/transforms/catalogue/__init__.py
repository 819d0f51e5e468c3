"""Mines short, query-like phrases from the titles, brands and categories of products."""
