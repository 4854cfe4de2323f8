"""The coordinates of any model with groups or another family."""
