# The models of analysis.py in rstanarm, on one core, where models this small run fastest.
suppressMessages(library(rstanarm))
arguments <- commandArgs(TRUE)
d <- na.omit(read.csv(arguments[1], na.strings = c("", "NA")))
laws <- list(
  "normal(0, 1000)" = normal(0, 1000),
  "student_t(3, 0, 1000)" = student_t(3, 0, 1000),
  "exponential(0.002)" = exponential(0.002)
)
sigmas <- sapply(jsonlite::fromJSON(arguments[2], simplifyVector = FALSE), function(model) {
  prior <- model[[2]]
  fit <- stan_glm(
    as.formula(paste("body_mass_g ~", model[[1]])), data = d, refresh = 0,
    prior = if (!is.null(prior$b)) laws[[prior$b]],
    prior_aux = if (is.null(prior$sigma)) exponential(autoscale = TRUE) else laws[[prior$sigma]]
  )
  print(summary(fit))["sigma", "mean"]
})
cat("\n", jsonlite::toJSON(sigmas), "\n", sep = "")
