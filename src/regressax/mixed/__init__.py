"""Models with group effects, on arrays: the sparse algebra that they share, and REML."""
