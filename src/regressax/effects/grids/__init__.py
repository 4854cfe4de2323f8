"""The rows at which a model is asked something: a grid of its predictors, or new data."""
