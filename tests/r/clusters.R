# clubSandwich's CR2 errors and tests, for unequal clusters.
# Run from the repository root: Rscript tests/r/clusters.R
library(clubSandwich)
source("tests/r/fixtures.R")
set.seed(7)

sizes <- c(2, 3, 3, 5, 6, 8, 9, 14, 22, 40)
id <- sample(rep(seq_along(sizes), sizes))
n <- length(id)
d <- data.frame(
  id = id, x = round(rnorm(n) + id / 5, 2), z = round(runif(n), 2), w = round(runif(n, 0.3, 4), 1),
  arm = c("c", "t")[id %% 2 + 1], g = sample(c("a", "b", "c"), n, TRUE), many = sample(45, n, TRUE)
)
d$y <- round(d$x / 2 + rnorm(10)[id] + rnorm(n) * (1 + d$z), 2)

describe <- function(formula, tested, cluster = "id", weights = NULL) {
  fit <- do.call(lm, list(as.formula(formula), d, weights = if (!is.null(weights)) d[[weights]]))
  V <- vcovCR(fit, d[[cluster]], "CR2")
  table <- coef_test(fit, V)
  table <- table[!grepl("factor\\(id\\)", formula) | !grepl("factor|Intercept", rownames(table)), ]
  joint <- Wald_test(fit, constrain_zero(tested), V, test = "HTZ")
  l <- colSums(constrain_zero(tested, coef(fit)))
  df <- Wald_test(fit, matrix(l, 1), V, test = "HTZ")$df_denom
  total <- c(sum(l * coef(fit)), sqrt(l %*% as.matrix(V) %*% l))
  list(
    call = Filter(length, list(formula = formula, cluster = cluster, weights = weights)),
    term = I(rownames(table)), std_error = I(table$SE), df = I(table$df_Satt), p_value = I(table$p_Satt),
    tested = I(tested), joint = c(joint$Fstat, joint$df_num, joint$df_denom, joint$p_val),
    sum = c(total, total[1] + qt(c(0.025, 0.975), df) * total[2], df)
  )
}

write_fixture("clusters", list(data = d, cases = list(
  describe("y ~ arm", "armt"),
  describe("y ~ x + arm + g", c("gb", "gc")),
  describe("y ~ x * arm + z", c("x", "armt", "x:armt")),
  describe("y ~ x + g", c("gb", "gc"), cluster = "many"),
  describe("y ~ x + arm + g", c("gb", "gc"), weights = "w"),
  describe("y ~ x + g + factor(id)", c("gb", "gc")),
  describe("y ~ x + g + factor(id)", c("gb", "gc"), weights = "w")
)))
