"""Default Bayes factors, as R's BayesFactor and JASP give them. They need no sampler and no seed.

`simple.py` has those of a t test and a correlation, and `linear.py` those of the terms of a linear
model, whose columns come from `columns.py`. Each is an integral over a few prior variances, which
`integrate.py` takes.
"""
