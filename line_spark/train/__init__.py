"""Shards, and the rounds in which they are trained and merged."""
