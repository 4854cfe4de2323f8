# Seeded random designs, fitted by lmerTest with a tight optimiser. Run from the repository's root.
suppressMessages(library(lmerTest))
source("tests/r/fixtures.R")

terms <- c(
  "(1 | a)", "(1 + x | a)", "(1 + x || a)", "(0 + x | a)", "(1 + x + v | a)",
  "(1 | a) + (1 | b)", "(1 + x | a) + (1 | b)", "(1 + x | a) + (1 + v | b)",
  "(1 | a) + (1 | c)", "(1 + x | a) + (1 | c)", "(1 | a) + (1 | b) + (1 | c)",
  "(1 + x + v || a) + (1 | b)", "(1 + x | a) + (0 + v | a)", "(1 + x + v | a) + (1 + x | b)"
)
tight <- lmerControl(
  optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 1e5), calc.derivs = FALSE
)

# a and b are crossed, and c is nested in a. Sizes are uneven, and many sds are zero or small.
simulate_design <- function() {
  groups <- sample(c(3, 4, 6, 10, 16), 1)
  n <- groups * sample(5:8, 1) + sample(10:30, 1)
  a <- c(seq_len(groups), sample(groups, n - groups, TRUE, rexp(groups) + 0.1))
  labels <- function(values) as.integer(factor(values))
  d <- data.frame(
    a = a, b = labels(sample(sample(3:9, 1), n, TRUE)), c = labels(a * 3 + sample(3, n, TRUE)),
    x = round(rnorm(n, sample(c(0, 2), 1)), 1), v = sample(0:1, n, TRUE), w = sample(1:4, n, TRUE)
  )
  effect <- function(g) rnorm(max(g), 0, sample(c(0, 0.1, 0.5, 1, 3), 1))[g]
  shared <- effect(d$a)
  d$y <- round(
    1 + 0.5 * d$x + shared + (effect(d$a) + 0.5 * shared) * d$x + effect(d$a) * d$v +
      effect(d$b) + effect(d$c) + rnorm(n), 2
  )
  d
}

one_case <- function(seed) {
  set.seed(seed)
  d <- simulate_design()
  formula <- paste("y ~ x + v +", terms[seed %% length(terms) + 1])
  reml <- seed %% 5 != 0
  weighted <- seed %% 3 == 0
  if (!weighted) d$w <- 1
  fit <- suppressMessages(suppressWarnings(
    lmer(as.formula(formula), d, REML = reml, weights = w, control = tight)
  ))
  table <- coef(summary(fit))
  parts <- as.data.frame(VarCorr(fit), order = "lower.tri")
  parts <- parts[parts$grp != "Residual", ]
  group <- sub("\\..*", "", parts$grp)
  plain <- function(names) gsub("[()]", "", names)
  names <- ifelse(
    is.na(parts$var2), paste0("sd_", group, "__", plain(parts$var1)),
    paste0("cor_", group, "__", plain(parts$var1), "__", plain(parts$var2))
  )
  case <- list(
    formula = formula, reml = reml, weighted = weighted,
    data = d[c(all.vars(as.formula(formula)), if (weighted) "w")],
    criterion = -2 * as.numeric(logLik(fit)), sigma = sigma(fit), singular = isSingular(fit),
    estimate = unname(table[, 1]), std_error = unname(table[, 2]), df = unname(table[, 3]),
    varcorr = as.list(setNames(parts$sdcor, names))
  )
  if (seed %% 9 < 2) {
    modes <- as.data.frame(ranef(fit, condVar = TRUE))
    case$ranef <- data.frame(
      group = modes$grpvar, level = as.integer(as.character(modes$grp)), term = plain(modes$term),
      estimate = modes$condval, std_error = modes$condsd
    )
    case$leverage <- unname(hatvalues(fit))
  }
  case
}

write_fixture("lmer", list(cases = lapply(1:280, one_case)), digits = 10)
