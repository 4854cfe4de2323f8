"""Marginal likelihoods of posteriors, and what follows from their ratios.

| File | Gives |
| --- | --- |
| `marginal.py` | A model's log marginal likelihood, also with some parameters fixed |
| `tested.py` | What a name tests, and whether its prior can bear a Bayes factor |
| `claims.py` | The odds for a hypothesis, through `constraint.py` or `savage_dickey.py` |
| `sensitivity.py` | The Bayes factor along the scale of a prior |
| `left_out.py` | The predictive density of some rows, from a refit without them |
"""
