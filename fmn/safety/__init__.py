"""Query validation, personal data detection, and the operator's suggestion rules."""
