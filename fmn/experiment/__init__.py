"""A/B tests: arm assignment, exposure records, click attribution and analysis."""
