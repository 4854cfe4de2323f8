"""Additive models: `fit.py` runs the engines, and `record.py` makes what they found a fit."""
