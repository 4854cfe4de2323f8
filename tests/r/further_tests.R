# Likelihood ratios, Kenward-Roger, profiles and diagnostics of mixed and generalised fits.
# Run from the repository root: Rscript tests/r/further_tests.R
suppressMessages({ library(afex); library(emmeans) })
source("tests/r/fixtures.R")

d <- read.csv("tests/fixtures/grouped.csv")[-c(1:4, 9, 17, 23, 40:42, 58, 66), ]
d$x <- d$x - mean(d$x) # where type III holds it
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
tighter <- glmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10), tolPwrss = 1e-12)
fit_of <- function(formula, family = NULL, weights = NULL, ...) {
  arguments <- list(as.formula(formula), d, weights = if (!is.null(weights)) d[[weights]], ...)
  if (!grepl("|", formula, fixed = TRUE)) return(do.call(glm, c(arguments[-2], data = list(d), family = family)))
  if (is.null(family)) do.call(lmerTest::lmer, c(arguments, control = list(tight)))
  else do.call(glmer, c(arguments, family = family, control = list(tighter)))
}
case <- function(measure) function(formula, family = NULL, weights = NULL) {
  call <- Filter(Negate(is.null), list(formula = formula, family = family, weights = weights))
  c(list(call = call), measure(formula, family, weights))
}

ratios <- case(function(formula, family, weights) {
  arguments <- list(as.formula(formula), d, method = "LRT", progress = FALSE)
  more <- if (is.null(family)) list(control = tight) else list(family = family, control = tighter)
  table <- do.call(mixed, c(arguments, more))$anova_table
  list(term = I(rownames(table)), statistic = I(table$Chisq), df = I(table$`Chi Df`))
})
kenward_roger <- case(function(formula, family, weights) {
  fit <- fit_of(formula, weights = weights)
  coefficients <- coef(summary(fit, ddf = "Kenward-Roger"))
  terms <- anova(fit, ddf = "Kenward-Roger")
  list(
    std_error = coefficients[, 2], df = coefficients[, 3],
    statistic = I(terms$`F value`), df_denominator = I(terms$DenDF), p_value = I(terms$`Pr(>F)`)
  )
})
profiles <- case(function(formula, family, weights) {
  fit <- fit_of(formula, family, weights)
  ends <- if (inherits(fit, "glm")) confint(profile(fit, del = 0.1, maxsteps = 60)) else confint(fit, signames = FALSE, delta = 0.05, maxpts = 400)
  list(term = rownames(ends), lower = ends[, 1], upper = ends[, 2])
})
inflation <- case(function(formula, family, weights) {
  fit <- fit_of(formula, family, weights)
  list(vif = car::vif(fit)[, 1])
})

slopes <- fit_of("y ~ x + f + arm + (1 + x | s)")
without <- sapply(sort(unique(d$s)), function(level) {
  fixef(lmer(y ~ x + f + arm + (1 + x | s), d[d$s != level, ], control = tight))
})
change <- fixef(slopes) - without
pair <- pbkrtest::KRmodcomp(slopes, fit_of("y ~ arm + (1 + x | s)"))$test["Ftest", ]

logistic <- fit_of("b ~ x + f", "binomial")
means <- emmeans(logistic, "f")
linear <- pairs(emmeans(lm(y ~ x + f, d), "f"))
p_of <- function(...) test(...)$p.value

write_fixture("further_tests", list(
  ratios = list(
    ratios("y ~ f * arm + x + (1 + x | s)"),
    ratios("y ~ x * f + (1 | s) + (1 | item)"),
    ratios("k ~ f * arm + (1 | s)", "poisson")
  ),
  kenward_roger = list(
    kenward_roger("y ~ f * arm + x + (1 + x | s)"),
    kenward_roger("y ~ x * f + (1 | s) + (1 | item)"),
    kenward_roger("y ~ f + x + arm + (1 + x || s)"),
    kenward_roger("y ~ f + arm + (1 + f | s)")
  ),
  kenward_roger_pair = list(statistic = pair$stat, df_denominator = pair$ddf, p_value = pair$p.value),
  profiles = list(
    profiles("y ~ x + f + (1 | s)"),
    profiles("y ~ x + arm + (1 | s) + (1 | item)"),
    profiles("y ~ x + (1 + x | s)"),
    profiles("k ~ x + arm + (1 | s)", "poisson"),
    profiles("b ~ x + f", "binomial")
  ),
  inflation = list(
    inflation("y ~ x * arm + f + (1 + x | s)"),
    inflation("b ~ x * arm + f", "binomial")
  ),
  levels = list(
    coefficients = c(t(coef(slopes)$s[, 1:2])),
    cooks_d = colSums(change * solve(as.matrix(vcov(slopes)), change)) / nrow(change),
    dfbetas = t(change / sqrt(diag(as.matrix(vcov(slopes)))))
  ),
  nulls = list(
    chance = p_of(means, null = qlogis(0.3)),
    above = p_of(means, null = qlogis(0.3), side = ">"),
    below = p_of(linear, side = "<"),
    equivalent = p_of(linear, delta = 2, adjust = "none"),
    not_inferior = p_of(linear, delta = 2, side = ">", adjust = "none")
  )
), digits = 8)
