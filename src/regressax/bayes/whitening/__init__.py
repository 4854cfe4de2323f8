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

"Another family" includes a normal one with a formula for sigma. Throughout, `scalars` or "the
family's numbers" are its parameters that have no formula. `w` holds the coefficients' coordinates,
and `sites` are the normals that stand in for their priors (`gaussian/expectation_propagation.py`).
A quadratic log density in `b` is written `pull'b - b' precision b / 2`.
"""
