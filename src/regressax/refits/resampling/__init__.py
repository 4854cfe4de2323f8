"""Refits of a least-squares fit to its own rows: bootstraps, permutations and folds."""
