"""Fits and their results in sentences."""
