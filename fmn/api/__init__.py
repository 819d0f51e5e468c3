"""The Python API and the full pipeline: the only code that uses both Spark and publishing."""
