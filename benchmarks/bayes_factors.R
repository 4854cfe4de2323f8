# One task of bayes_factors.py. Its last line is the result, as JSON. Times are CPU seconds.
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[2], stringsAsFactors = TRUE)
timed <- function(call) sum(system.time(call)[c("user.self", "sys.self")])

# Both models are compiled first, and that is not counted. The spread is that of bridge_sampler's
# own repetitions, which share their draws, so it understates the spread over seeds.
by_brms <- function() {
  suppressMessages(library(brms))
  prior <- set_prior("normal(4.6, 0.5)", "Intercept") + set_prior("normal(0, 0.2)", "b") +
    set_prior("normal(0, 0.3)", "sd") + set_prior("normal(0, 0.3)", "sigma")
  one <- function(formula) {
    compiled <- brm(as.formula(formula), d, prior = prior, chains = 0, silent = 2,
                    save_pars = save_pars(all = TRUE))
    seconds <- timed({
      fit <- update(compiled, chains = 4, iter = 11000, warmup = 1000, recompile = FALSE, refresh = 0)
      first <- bridge_sampler(fit, silent = TRUE)$logml
    })
    list(seconds = seconds, logml = c(first, bridge_sampler(fit, repetitions = 4, silent = TRUE)$logml))
  }
  with <- one(arguments[3])
  without <- one(arguments[4])
  list(seconds = with$seconds + without$seconds, answer = with$logml - without$logml)
}

# Each term against the full model, with the subjects' slopes in both.
by_bayes_factor <- function() {
  suppressMessages(library(BayesFactor))
  d$id <- factor(d$id)
  fixed <- labels(terms(y ~ a * b * c))
  random <- c("id", paste0(head(fixed, -1), ":id"))
  log_bf <- function(terms) {
    model <- lmBF(reformulate(c(terms, random), "y"), d, whichRandom = "id", progress = FALSE,
                  iterations = as.integer(arguments[3]))
    unlist(model@bayesFactor[c("bf", "error")])
  }
  seconds <- timed(found <- sapply(c(list(fixed), lapply(fixed, setdiff, x = fixed)), log_bf))
  list(seconds = seconds, answer = found[1, 1] - found[1, -1],
       error = sqrt(found[2, 1]^2 + found[2, -1]^2))
}

result <- list(brms = by_brms, BayesFactor = by_bayes_factor)[[arguments[1]]]()
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA), "\n", sep = "")
