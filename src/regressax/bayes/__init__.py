"""brms's models, sampled in coordinates where each posterior is close to a standard normal.

`sampling.py` runs these stages, and `docs/sampler.md` has the methods.

| Stage | Where |
| --- | --- |
| What to sample | `priors/` and `problem.py`; `propriety.py` refuses an improper posterior |
| Its modes and their coordinates, for a normal response without groups | `gaussian/` |
| The same for any other model | `whitening/`: `modes.py` finds them, `target.py` maps them |
| Sampling each mode, and weighing them | `sampler/` |
| What is computed from the draws | `results/` |
| Marginal likelihoods and Bayes factors | `evidence/`, and for default priors `default/` |

`numpyro_model.py` writes the same model out row by row, and `normalisation.py` ties the two.

NumPyro is slow to import, so the modules that use it are loaded late by the others. Each of them
imports `ppl`, by itself or through `priors/distributions.py`.
"""
