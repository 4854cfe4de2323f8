"""The numerical methods, from arrays to arrays. They know nothing of formulas or of pandas.

| Shared | |
| --- | --- |
| `newton/` | The optimiser |
| `penalised/` | The group effects' covariance, and the elimination of those effects |

| For | |
| --- | --- |
| `leastsq/` | `lm` |
| `glm/` | Any family without groups |
| `reml/` | Linear mixed and additive models |
| `laplace/` | Any family with groups or smooths |
| `batched/` | Many of the last two at once, by their own criteria |

The sampler's set-up in `bayes/whitening/` uses the same optimiser and the same elimination.
"""
