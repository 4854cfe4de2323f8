"""What R does after `lm`: fit statistics, ANOVA, t tests and diagnostics."""
