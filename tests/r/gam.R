# Writes tests/fixtures/gam.json: mgcv's and nlme's fits of simulated data, which goes with them.
# Run from the project's root: Rscript tests/r/gam.R
suppressMessages({library(mgcv); library(nlme); library(jsonlite)})
set.seed(11)

n <- 300
plain <- data.frame(x = round(runif(n), 3), z = round(runif(n), 3), w = round(rnorm(n), 2),
                    hour = sample(0:23, n, TRUE), f = factor(sample(c("a", "b", "c"), n, TRUE)),
                    g = factor(sprintf("g%02d", sample(12, n, TRUE))))
plain$o <- as.ordered(plain$f)
signal <- with(plain, sin(2 * pi * x) + 2 * (z - 0.5)^2 + 1.5 * cos(3 * x) * sin(4 * z) +
                 0.5 * cos(2 * pi * hour / 24) + (f == "b") * (0.5 + sin(7 * x)) +
                 0.4 * w * sin(5 * x) + rnorm(12, 0, 0.5)[g] + rnorm(12, 0, 0.6)[g] * (x - 0.5))
plain$y <- round(signal + rnorm(n, 0, 0.5), 3)
plain$hit <- rbinom(n, 1, plogis(1.3 * signal))
plain$count <- rpois(n, exp(1 + 0.5 * signal))
plain$spread <- rnbinom(n, mu = exp(1.5 + 0.5 * signal), size = 3)
plain$length <- round(rgamma(n, 6, 6 / exp(0.4 * signal)), 4)
plain$share <- round(rbeta(n, 12 * plogis(0.6 * signal), 12 * plogis(-0.6 * signal)), 4)
plain$weight <- round(runif(n, 0.5, 3), 1)

tracks <- expand.grid(time = 0:11, repetition = 1:3, speaker = factor(sprintf("s%02d", 1:12)))
tracks$token <- as.integer(interaction(tracks$repetition, tracks$speaker))
tracks$group <- factor(ifelse(as.integer(tracks$speaker) %% 2 == 1, "young", "old"))
tracks$item <- factor(sprintf("i%02d", sample(15, nrow(tracks), TRUE)))
noise <- as.vector(replicate(36, arima.sim(list(ar = 0.5), 12, sd = sqrt(0.75))))
tracks$y <- round(with(tracks, 3 * sin(time / 3) + (group == "young") * 2 * exp(-(time - 7)^2 / 6) +
  rnorm(12, 0, 2)[speaker] + rnorm(12)[speaker] * cos(time / 2) + rnorm(15, 0, 0.7)[item]) + noise, 3)

describe <- function(fit) {
  predicted <- predict(fit, se.fit = TRUE)
  table <- summary(fit)$s.table
  list(eta = as.vector(predicted$fit), se = as.vector(predicted$se.fit), scale = fit$sig2,
       smooths = rownames(table), edf = unname(table[, 1]), p = unname(table[, 4]),
       parametric = unname(summary(fit)$p.coeff))
}
by_gam <- function(formula, family = "gaussian", r_family = family, ...) {
  fit <- gam(as.formula(formula), data = plain, family = r_family, method = "REML", ...)
  c(list(formula = formula, family = family), describe(fit))
}
terms <- c("s(x)", "s(x, k = 20)", "s(x, m = 1)", "s(x, m = 3)", "s(x, bs = 'cr')",
           "s(hour, bs = 'cc', k = 8)", "s(x, k = 5, fx = TRUE)", "s(x, z)", "te(x, z)",
           "te(x, hour, bs = c('tp', 'cc'), k = c(6, 4))", "t2(x, z)", "s(x) + s(z) + ti(x, z)",
           "f + s(x, by = f)", "o + s(x) + s(x, by = o)", "s(x) + s(x, by = w)",
           "f + te(x, z, by = f, k = 4)", "s(x) + s(g, bs = 're')",
           "s(x) + s(g, bs = 're') + s(g, x, bs = 're')", "s(x) + s(x, g, bs = 're')",
           "f + s(x) + s(g, f, bs = 're')", "s(x) + s(x, g, bs = 'fs', m = 1, k = 5)",
           "s(x) + s(x, g, bs = 'fs', k = 5)")
fits <- lapply(paste("y ~", terms), by_gam)
for (right in c("s(x)", "f + s(x, by = f) + s(z) + s(g, bs = 're')", "te(x, z)",
                "s(x) + s(x, g, bs = 'fs', m = 1, k = 5)")) {
  fits <- c(fits, list(by_gam(paste("hit ~", right), "binomial"),
                       by_gam(paste("count ~", right), "poisson")))
}
fits <- c(fits, list(
  by_gam("spread ~ s(x) + s(z) + s(g, bs = 're')", "negbinomial", nb()),
  by_gam("length ~ s(x) + s(z) + s(g, bs = 're')", "gamma", Gamma("log")),
  by_gam("share ~ s(x) + s(z) + s(g, bs = 're')", "beta", betar())))
special <- list(weighted = by_gam("y ~ s(x)", weights = plain$weight),
                knots = by_gam("y ~ s(hour, bs = 'cc')", knots = list(hour = c(0, 24))),
                quasi = by_gam("spread ~ s(x) + s(z)", "quasipoisson"))

serial <- "y ~ group + s(time, by = group) + s(time, speaker, bs = 'fs', m = 1, k = 6)"
special$bam <- c(list(formula = serial), describe(
  bam(as.formula(serial), data = tracks, rho = 0.5, AR.start = tracks$time == 0, method = "REML")))

gappy <- tracks[seq_len(nrow(tracks)) %% 7 != 3, ]
tight <- lmeControl(tolerance = 1e-10, msTol = 1e-10, msMaxIter = 200)
nlme_fit <- function(fit) {
  list(rho = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)), sigma = fit$sigma,
       coefficients = unname(summary(fit)$tTable[, 1]), se = unname(summary(fit)$tTable[, 2]),
       log_lik = as.numeric(logLik(fit)))
}
nested <- function(data, ...) lme(y ~ group + time, random = ~ 1 | speaker, data, control = tight, ...)
gappy$uneven <- gappy$time + 0.3 * sin(7 * seq_len(nrow(gappy)))
autoregressive <- list(
  whole = nlme_fit(nested(tracks, correlation = corAR1(form = ~ time | speaker / token))),
  by_ml = nlme_fit(nested(tracks, correlation = corAR1(form = ~ time | speaker / token), method = "ML")),
  gaps = nlme_fit(nested(gappy, correlation = corCAR1(form = ~ time | speaker / token))),
  uneven = nlme_fit(nested(gappy, correlation = corCAR1(form = ~ uneven | speaker / token))),
  no_groups = nlme_fit(gls(y ~ group + time, tracks, correlation = corAR1(form = ~ time | token))))

write_json(list(plain = plain, tracks = tracks, fits = fits, special = special, nlme = autoregressive),
           "tests/fixtures/gam.json", dataframe = "columns", auto_unbox = TRUE, digits = I(7))
