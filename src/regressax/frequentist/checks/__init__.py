"""What may be wrong with a fit, and how to tell its user."""
