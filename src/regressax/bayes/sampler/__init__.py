"""Hamiltonian Monte Carlo, its warm-up and its chains. Nothing here knows what model it samples."""
