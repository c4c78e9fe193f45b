"""Whole jobs, made of the stages below."""
