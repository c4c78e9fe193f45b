"""What users do with a trained store."""
