"""Vectors for vertices that a version has not seen."""
