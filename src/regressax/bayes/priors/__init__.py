"""Priors: reading them, giving one to each parameter, and their densities."""
