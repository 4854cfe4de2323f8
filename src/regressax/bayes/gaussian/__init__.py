"""The coordinates of a Gaussian model without groups."""
