"""Estimates with their uncertainty, in the one form that every kind of fit gives them."""
