"""brms's models in NumPyro.

NumPyro is slow to import, so the modules that use it are loaded late by the others. Each of them
imports `ppl`, by itself or through `distributions`.
"""
