"""Many data sets fitted by their likelihood, as `lmer`, `glm` or `glmer` would fit each."""
