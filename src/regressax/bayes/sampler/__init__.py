"""Draws from a target: a posterior in coordinates where it is close to a standard normal.

| Compiled | |
| --- | --- |
| `dynamics.py` | What a target is, and how a point moves in it by one step |
| `nuts.py`, `hmc.py` | Two ways to make an iteration of those steps |
| `transition.py` | A stretch of one chain's iterations, with its step size tuned |
| `bounds.py` | Smooth maps by which targets keep their parameters within bounds |

| On the host | |
| --- | --- |
| `chain.py` | One chain, in short calls |
| `run.py` | All the chains: warm-up, draws, and smaller steps after a divergence |
| `stratified.py` | A run for each of several modes, mixed by their masses |
| `bridge.py` | A target's integral, for those masses and for Bayes factors |
"""
