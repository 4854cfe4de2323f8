"""The coordinates of a Gaussian model without groups.

`whitening/` also uses its expectation propagation and its search for modes, on the coefficients.
"""
