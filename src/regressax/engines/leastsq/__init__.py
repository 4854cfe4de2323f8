"""Least squares on arrays: rows to a triangular factor, and all that follows from that factor."""
