"""Penalised smooths, in the form of a mixed model (Wood, 2017, section 5.8).

| | |
| --- | --- |
| `thin_plate.py`, `cubic.py` | A basis, with the root of its penalty |
| `sample.py` | The distinct values that knots are placed among |
| `mixed_form.py` | Splits the basis into free columns, and columns with independent normal priors |
| `learn.py` | Takes a formula's smooths through those steps |
| `smooth.py` | The result, which builds the columns of any rows |
"""
