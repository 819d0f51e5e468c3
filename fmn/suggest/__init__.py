"""The inference path: request building, retrieval, features, ranking and filtering."""
