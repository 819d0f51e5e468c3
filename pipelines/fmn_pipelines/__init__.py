"""The Spark jobs that turn raw search logs into the tables that training and releases read."""
