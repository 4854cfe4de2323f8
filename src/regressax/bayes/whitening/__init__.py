"""The coordinates of any model with groups or another family. Read `target.py` first.

| Once, on the host | |
| --- | --- |
| `sampled.py`, `coefficients.py`, `rows.py` | Read the data, in well-conditioned columns |
| `quadratic.py` | Integrates the coefficients and effects out of a quadratic likelihood |
| `starting_values.py`, `laplace.py`, `modes.py` | Climb to each mode of what is left |
| `variance_space.py`, `factorisation.py`, `plan.py` | Turn a mode into a target |

| At each step of the sampler | |
| --- | --- |
| `target.py` | Maps `z` to the parameters, and gives its log density |
| `variance_parameters.py`, `levels.py`, `row_layout.py` | Its parts for sds, levels and rows |
"""
