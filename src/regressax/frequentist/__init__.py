"""Fits by least squares or by likelihood, and what R does after them.

Each of the `models/` gives an engine the rows of `engine_rows.py`, and its result becomes the one
record of `estimated.py`. `anova/`, `checks/`, `profile.py` and `fit_statistics.py` read that.
"""
