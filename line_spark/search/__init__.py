"""The best candidates for many vertices, by inner product: exactly, or through an index."""
