# The formula functions that convert, bin and rank, on tests/fixtures/grouped.csv.
# Run from the repository root: Rscript tests/r/functions.R
source("tests/r/fixtures.R")
d <- read.csv("tests/fixtures/grouped.csv", stringsAsFactors = TRUE)
d$r <- factor(d$r, c("none", "low", "mid", "high", "top"))
d$day <- as.Date("2020-02-20") + d$k * 2
d$y[5] <- NA

terms <- c(
  "cut(x, 3)", "cut(y, 4)", "cut(y * 1000, 3)", "cut(y + 1e6, 3)", "cut(y/1e6, 2, dig.lab = 5)",
  "cut(x, c(0, 2, 5))", "cut(x, c(0, 2, 5), include.lowest = TRUE)", "cut(x, c(5, 0, 2), right = FALSE)",
  "cut(x, c(0, 2, 5), right = FALSE, include.lowest = TRUE)", "cut(x, c(-Inf, 1, 3, Inf))",
  "cut(x, 3, c(\"lo\", \"mid\", \"hi\"))", "cut(x, 3, labels = FALSE)", "cut(x, 3, ordered_result = TRUE)",
  "cut(k, quantile(k, c(0, 0.3, 1)), include.lowest = TRUE)", "cut(x, seq(-1, 5, by = 1.5))", "cut(x, 0:5)",
  "interaction(f, arm)", "interaction(arm, f, sep = \"_\", lex.order = TRUE)", "interaction(arm, x > 2, b)",
  "as.numeric(f)", "as.numeric(r)", "as.numeric(factor(r))", "as.numeric(x > 2)", "as.numeric(cut(y, 3))",
  "as.numeric(interaction(f, arm))", "as.numeric(as.character(factor(k)))", "as.integer(y - 12)",
  "as.integer(f)", "as.logical(x)", "as.logical(as.character(x > 1))", "as.character(k)", "as.character(r)",
  "round(y)", "round(y, 1)", "round(k/20, digits = 1)", "round(y * 10, -1)", "round(k/2)", "sign(y - 12)",
  "asin(sqrt(x/5))", "asinh(y - 12)", "qlogis((x + 1)/7)", "plogis(x)", "qnorm((x + 1)/7)", "atanh(x/6)",
  "ceiling(y)", "trunc(y - 12)", "rank(k)", "rank(-k, ties.method = \"min\")", "rank(x, ties.method = \"max\")",
  "I(day > \"2020-03-01\")", "I(\"2020/3/1\" >= day)", "I(day == \"2020-03-01\")",
  "ifelse(day < as.Date(\"2020-03-05\") & day >= \"2020-02-28\", x, 0)"
)
cases <- lapply(terms, function(term) {
  built <- model.matrix(lm(as.formula(paste("w ~", term)), d))
  list(term = term, columns = I(colnames(built)), rows = as.integer(rownames(built)) - 1, x = unname(built))
})
write_fixture("functions", list(cases = cases), digits = 11)
