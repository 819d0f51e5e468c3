"""The batch stages. Each reads logs or tables, and writes tables or a report."""
