"""Transformations of Spark DataFrames and Arrow tables. They read and write no files."""
