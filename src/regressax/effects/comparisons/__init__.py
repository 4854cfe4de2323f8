"""Contrasts among estimates, and tests of claims about them."""
