# What afex, emmeans and cor.test make of an unbalanced mixed design, and of correlations.
# Run from the repository root: Rscript tests/r/repeated.R
library(afex)
library(emmeans)
source("tests/r/fixtures.R")

set.seed(1)
d <- expand.grid(trial = 1:2, b = c(10, 20, 30, 40), a = c("p", "q", "r"), id = 1:17)
d$group <- c("ctl", "ctl", "old", "young", "ctl")[d$id %% 5 + 1]
d$age <- round(rnorm(17, 40, 10))[d$id]
spread <- c(0.1, 0.15, 0.5)[d$a] * rnorm(51)[interaction(d$id, d$a)] + d$b / 100 * rnorm(17)[d$id]
effects <- 0.1 * (d$a == "q") + d$b / 200 * (1 + (d$group == "old")) + d$age / 100
d$rt <- round(exp(5 + effects + spread + rnorm(17, 0, 0.3)[d$id] + rnorm(nrow(d), 0, 0.2)))
d <- d[-c(3, 50, 77, 121, 122, 300), ] # subject 6 loses a whole cell
coded <- transform(d, group = factor(group), age = age - mean(age[!duplicated(id) & id != 6]))

fit <- function(formula) aov_car(as.formula(formula), coded, fun_aggregate = mean, factorize = FALSE)
tests <- function(formula, correction = "GG", type = 3, observed = NULL) {
  model <- aov_car(as.formula(formula), coded, fun_aggregate = mean, factorize = FALSE, type = type)
  table <- anova(model, correction = correction, es = c("ges", "pes"), observed = observed)
  list(formula = formula, correction = correction, type = type, observed = I(as.character(observed)),
       term = I(rownames(table)), df = I(table$`num Df`), df_denominator = I(table$`den Df`), mse = I(table$MSE),
       statistic = I(table$F), p_value = I(table$`Pr(>F)`), generalized_eta_sq = I(table$ges), partial_eta_sq = I(table$pes))
}
mixed <- "rt ~ group + Error(id / (a * b))"
anovas <- list(
  tests(mixed), tests(mixed, "HF"), tests(mixed, "none", observed = "group"), tests(mixed, type = 2),
  tests("log(rt) ~ a * b + Error(id / (a * b))"), tests("rt ~ group + age + Error(id / (a * b))"),
  tests("rt ~ group + Error(id / b)"), tests("rt ~ group + Error(id)")
)

model <- fit(mixed)
means <- function(grid) {
  table <- summary(grid, infer = TRUE)
  estimate <- if ("emmean" %in% names(table)) table$emmean else table$estimate
  list(estimate = estimate, std_error = table$SE, lower = table$lower.CL, upper = table$upper.CL, p_value = table$p.value)
}
simple <- test(pairs(emmeans(model, ~ a | group)), joint = TRUE)
checks <- summary(model)
within <- afex_plot(model, "a", "b", error = "within", return = "data")$means

x <- round(rnorm(60), 4)
pairs <- data.frame(x = x, y = round(0.4 * x + rnorm(60), 4), tied = round(x + rnorm(60)), z = round(x + rnorm(60), 4))
grid <- expand.grid(rows = c(7, 20, 60), other = c("y", "tied"), method = c("pearson", "spearman", "kendall"),
                    alternative = c("two.sided", "less", "greater"), stringsAsFactors = FALSE)
correlations <- lapply(split(grid, seq_len(nrow(grid))), function(case) {
  found <- suppressWarnings(cor.test(head(x, case$rows), head(pairs[[case$other]], case$rows), case$alternative, case$method))
  c(as.list(case), estimate = unname(found$estimate), statistic = unname(found$statistic), p_value = found$p.value,
    if (case$method == "pearson") list(lower = found$conf.int[1], upper = found$conf.int[2]))
})

write_fixture("repeated", list(
  data = as.list(d), anovas = anovas,
  means = list(
    a = means(emmeans(model, ~a)), pairs = means(pairs(emmeans(model, ~ a | group))),
    groups = means(pairs(emmeans(model, ~ group | b))), trends = means(contrast(emmeans(model, ~b), "poly"))
  ),
  simple = list(statistic = simple$F.ratio, p_value = simple$p.value),
  sphericity = list(
    mauchly_w = unname(checks$sphericity.tests[c("a", "b", "a:b"), 1]), p_value = unname(checks$sphericity.tests[c("a", "b", "a:b"), 2]),
    epsilon_gg = unname(checks$pval.adjustments[c("a", "b", "a:b"), "GG eps"])
  ),
  within = list(a = within$a, b = within$b, margin = (within$upper - within$lower) / 2),
  pairs = as.list(pairs), correlations = unname(correlations)
))
