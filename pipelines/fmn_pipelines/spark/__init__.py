"""The Spark session, and how declared tables are read, written and validated."""
