"""What a model says: predictions, means, slopes and comparisons, written once for every fit.

| Step | Where |
| --- | --- |
| Choose the parameter, the groups and the scale | `question.py`, `scales/` |
| Choose the rows | `grids/` |
| Estimate it there | `means.py`, `averages.py`, `predict.py`, `simulate.py` |
| Hold the estimates, and compare them | `effect.py`, `comparisons/` |
| Say what they are | `display/` |
"""
