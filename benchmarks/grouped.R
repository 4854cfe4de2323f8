# One timed task with group terms. It prints {"seconds": ..., "answer": [...]} as its last line.
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[2], stringsAsFactors = TRUE)
f <- as.formula(arguments[3])
count <- as.integer(arguments[4])
suppressMessages(library(lme4))
for (name in all.vars(as.formula(paste("~", paste(sapply(findbars(f), `[[`, 3), collapse = "+"))))) {
  d[[name]] <- factor(d[[name]])
}
quick <- lmerControl(calc.derivs = FALSE)
quick_glmer <- glmerControl(calc.derivs = FALSE)
with_df <- function(d) coef(summary(lmerTest::lmer(f, d, control = quick)))
spreads <- function(fit) apply(bootMer(fit, fixef, count)$t, 2, sd, na.rm = TRUE)
by_tmb <- function(family, zeros = ~0) {
  fit <- glmmTMB::glmmTMB(f, d, family, ziformula = zeros)
  coef(summary(fit))
  -2 * c(logLik(fit))
}

tasks <- list(
  lmerTest = function() {
    fit <- lmerTest::lmer(f, d, control = quick)
    coef(summary(fit))
    REMLcrit(fit)
  },
  lme4 = function() {
    fit <- lmer(f, d, control = quick)
    coef(summary(fit))
    REMLcrit(fit)
  },
  glmer = function() {
    fit <- glmer(f, d, binomial)
    coef(summary(fit))
    -2 * c(logLik(fit))
  },
  glmmTMB = function() by_tmb(binomial),
  glmmTMB_beta = function() by_tmb(glmmTMB::beta_family()),
  glmmTMB_gamma = function() by_tmb(Gamma("log")),
  glmmTMB_zero_inflated_poisson = function() by_tmb(poisson, ~1),
  glmmTMB_hurdle_negbinomial = function() by_tmb(glmmTMB::truncated_nbinom2(), ~1),
  each_term = function() afex::mixed(f, d, method = "LRT", progress = FALSE, control = quick)$anova_table$Chisq,
  kenward_roger = function() {
    fit <- lmer(f, d, control = quick)
    adjusted <- pbkrtest::vcovAdj(fit)
    apply(diag(nrow(adjusted)), 1, pbkrtest::Lb_ddf, vcov(fit), adjusted)
  },
  profile = function() c(confint(lmer(f, d, control = quick))[-2, 2]),
  # Of the formula's first term.
  ratios = function() {
    large <- lmer(f, d, REML = FALSE, control = quick)
    small <- lmer(update(f, paste("~ . -", labels(terms(f))[1])), d, REML = FALSE, control = quick)
    pbkrtest::PBmodcomp(large, small, nsim = count, cl = 1)$test["PBtest", "p.value"]
  },
  boot_lmer = function() spreads(lmer(f, d, control = quick)),
  boot_glmer = function() spreads(glmer(f, d, binomial, control = quick_glmer)),
  # The data sets lie one after another, numbered by `set`. The answer is each one's last p-value.
  loop = function() sapply(sets, function(one) tail(with_df(one)[, "Pr(>|t|)"], 1))
)
if (arguments[1] == "loop") sets <- split(d, d$set)

# Load the packages and fill their caches on another model first.
invisible(summary(lmerTest::lmer(Yield ~ (1 | Batch), Dyestuff)))
if (arguments[1] == "each_term") invisible(loadNamespace("afex"))
if (arguments[1] %in% c("kenward_roger", "ratios")) invisible(loadNamespace("pbkrtest"))
warm_up <- cbind(incidence, size - incidence) ~ (1 | herd)
if (startsWith(arguments[1], "glmmTMB")) invisible(summary(suppressWarnings(glmmTMB::glmmTMB(warm_up, cbpp, binomial))))
if (grepl("glmer", arguments[1])) invisible(summary(glmer(warm_up, cbpp, binomial)))

start <- Sys.time()
answer <- suppressMessages(suppressWarnings(tasks[[arguments[1]]]()))
seconds <- as.numeric(Sys.time() - start, units = "secs")
cat("\n", jsonlite::toJSON(list(seconds = seconds, answer = unname(answer)), auto_unbox = TRUE, digits = NA), "\n", sep = "")
