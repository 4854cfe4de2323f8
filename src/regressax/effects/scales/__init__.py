"""From linear predictors to the scale of an answer, with the errors carried along."""
