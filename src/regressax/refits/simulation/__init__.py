"""Refits to simulated data: the parametric bootstrap, and power."""
