"""Vertex features: a part of each vector, and vectors for vertices that have no edges."""
