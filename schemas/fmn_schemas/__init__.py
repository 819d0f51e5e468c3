"""Declarations of the stored tables and JSON documents. They do not depend on Spark."""
