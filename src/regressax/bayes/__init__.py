"""brms's Gaussian model in NumPyro, sampled on the triangular factor.

`distributions`, `model`, `approximate` and `sampler` import NumPyro, so the others load them late.
"""
