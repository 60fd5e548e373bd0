"""What users do with data and models."""
