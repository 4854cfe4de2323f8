# One model of draws.py in brms or rstanarm. Its last line is the result, as JSON.
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[2])
f <- as.formula(arguments[3])
family <- arguments[4]
timed <- function(call) system.time(call)[["elapsed"]]

if (arguments[1] == "brms") {
  suppressMessages(library(brms))
  compiling <- timed(compiled <- brm(f, d, family, chains = 0, silent = 2))
  seconds <- timed(shown <- summary(update(
    compiled, chains = 4, iter = 2000, cores = parallel::detectCores(), recompile = FALSE, refresh = 0
  )))
  ess <- min(do.call(rbind, c(list(shown$fixed, shown$spec_pars), shown$random))$Bulk_ESS)
  slopes <- shown$fixed$Estimate[!grepl("Intercept$", rownames(shown$fixed))]
} else {
  suppressMessages(library(rstanarm))
  run <- function(cores) {
    seconds <- timed(summary(fit <- stan_glm(f, binomial(), d, prior = NULL, cores = cores, refresh = 0)))
    list(seconds = seconds, draws = as.array(fit))
  }
  runs <- lapply(rep(c(1, parallel::detectCores()), 3), run)
  best <- runs[[which.min(sapply(runs, `[[`, "seconds"))]]
  compiling <- 0
  seconds <- best$seconds
  ess <- min(apply(best$draws, 3, posterior::ess_bulk))
  slopes <- apply(best$draws, 3, mean)[-1]
}
result <- list(seconds = seconds, ess = ess, slopes = unname(slopes), compiling = compiling)
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n", sep = "")
