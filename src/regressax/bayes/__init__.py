"""brms's models in NumPyro. `docs/sampler.md` has the methods.

| Stage | Modules |
| --- | --- |
| What to sample | `priors`, `assign`, `task`; `proper` and `separated` refuse some |
| The model | `model`, `densities`, `rows` |
| Coordinates for a Gaussian model without groups | `approximate` and `modes`, for `linear` |
| For any other | `sources`, `quadratic`, `guess` and `charting`, for `multilevel`, `whitened` |
| Sampling | `posterior` chooses, `sampler` runs the chains, and `nuts` is the compiled step |
| The result | `chains`, `mixing`, `summary`, `pointwise`, `loo`, `evidence`, `trees` |

NumPyro is slow to import, so the modules that use it are loaded late by the others. Each of them
imports `ppl`, by itself or through `distributions`.
"""
