# model.matrix for seeded random formulas over mixed factors, numbers, codings and missing values.
# Run from the repository root: Rscript tests/r/design.R
library(splines)
library(MASS)
set.seed(3)

n <- 30
shuffled <- function(values) sample(rep_len(values, n))
holes <- function(values, count) replace(values, sample(n, count), NA)
d <- data.frame(
  y = holes(round(rlnorm(n), 2), 1), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  k = shuffled(1:6), m = holes(round(runif(n, 1, 5), 1), 2), ties = shuffled(c(0, 0, 0, 0, 1, 2, 3, 7)),
  a = shuffled(c("p", "q")), b = holes(shuffled(c("u", "v", "w")), 2),
  g = factor(shuffled(c("lo", "mid", "hi")), c("none", "lo", "mid", "hi")),
  o = ordered(shuffled(c("s", "m", "l", "xl", "xxl")), c("s", "m", "l", "xl", "xxl")),
  flag = holes(shuffled(c(TRUE, FALSE)), 1), `RT (ms)` = round(runif(n, 200, 900)), check.names = FALSE
)
d$b[is.na(d$y)] <- "only here" # a level that goes when its row does

center <- function(x) x - mean(x, na.rm = TRUE)
rescale <- function(x) center(x) / (2 * sd(x, na.rm = TRUE))

plain <- c("x", "z", "k", "m", "a", "b", "g", "o", "flag", "`RT (ms)`")
calls <- c(
  "log(x)", "log(x,2)", "log(m, base=10.0)", "log2(x)", "log10(x)", "log1p(m)", "exp(z/2)", "sqrt(x)",
  "abs(z)", "I(x^2)", "I(k**2)", "I(-z^2+1e-3)", "I(x*z/2-1)", "I(k%%2)", "I(k%/%4)", "I(x>4)",
  "I(m>=2&!flag)", "I(z<0|flag)", "I(b=='u')", "I(b%in%c('u','w'))", "I(k%in%2:4)", "I(o>'m')",
  "ifelse(z>0,x,0)", "ifelse(m>3,'big','small')", "ifelse(z>0,log(abs(z)),-1)", "center(m)",
  "scale(x)", "scale(m)", "scale(z,center=FALSE)", "scale(x,scale=F)", "scale(x,2,3)", "rescale(m)",
  "I((x-mean(x))/sd(x))", "I(m-median(m,na.rm=TRUE))", "I((x-min(x))/(max(x)-min(x)))",
  "I(scale(log(x))^2)", "poly(x,1)", "poly(x,3)", "poly(z,degree=2)", "poly(k,2,raw=TRUE)", "ns(x,3)",
  "ns(m,df=2)", "ns(ties,4)", "splines::ns(x,knots=c(3,6),Boundary.knots=c(2,8))", "ns(z,3,intercept=TRUE)",
  "bs(x,df=4)", "bs(m,degree=2,knots=3)", "bs(z,df=3,degree=1,Boundary.knots=c(-1,1))", "factor(k)",
  "as.factor(ties)", "factor(a,levels=c('q','p'))", "factor(k,levels=c(3,1,2))", "ordered(k)",
  "factor(a,labels=c('one','two'))", "relevel(factor(k),ref='4')", "relevel(g,'hi')", "C(o,sum)",
  "C(factor(a),helmert)", "C(o,treatment,base=2)", "C(o,contr.sdif)", "pmax(z,0)"
)
pick <- function(values) values[[sample.int(length(values), 1)]]

tree <- function(pool, depth) {
  if (depth == 0 || runif(1) < 0.15) return(pick(pool))
  operator <- pick(c("+", "+", "+", "+", "*", "*", ":", ":", "/", "-", "%in%", "^"))
  if (operator == "^") return(sprintf("(%s)^%d", paste(sample(pool, 3), collapse = "+"), pick(2:3)))
  text <- paste(tree(pool, depth - 1), operator, tree(pool, depth - 1))
  if (runif(1) < 0.5) sprintf("(%s)", text) else text
}

codings <- list(
  sum = contr.sum, helmert = contr.helmert, successive = contr.sdif, polynomial = contr.poly,
  treatment = contr.treatment, SAS = contr.SAS,
  deviation = function(levels) contr.treatment(levels) - 1 / length(levels),
  short = function(levels) matrix(seq_along(levels)^2)
)

# A column is recorded by its inner products with fixed irregular vectors, which keeps the file small.
probes <- function(rows) outer(seq_len(rows), 1:2, function(i, j) cos(i * i * j))

one_case <- function() {
  pool <- c(sample(plain, 3), sample(calls, 2))
  text <- paste0(
    pick(c("y", "y", "log(y)", "scale(y)", "I(y>1)")), " ~ ", pick(c("", "", "", "0 + ", "-1 + ")),
    tree(pool, pick(1:3)), pick(c("", "", "", "", "", " - 1", " + 1", " + offset(z)"))
  )
  if (runif(1) < 0.02) text <- paste("y ~ . -", pick(plain), "+", pick(calls))
  frame <- model.frame(as.formula(text), d, drop.unused.levels = TRUE)
  if (any(vapply(frame, function(v) !is.numeric(v) && length(unique(v)) < 2, TRUE))) return(NULL)
  in_terms <- unlist(strsplit(attr(terms(frame), "term.labels"), ":", fixed = TRUE))
  coded <- intersect(c("a", "b", "g", "o", "flag"), in_terms)
  chosen <- sapply(coded[runif(length(coded)) < 0.5], function(.) pick(names(codings)), simplify = FALSE)
  for (name in names(chosen)) {
    frame[[name]] <- factor(frame[[name]])
    contrasts(frame[[name]]) <- codings[[chosen[[name]]]](levels(frame[[name]]))
  }
  X <- model.matrix(terms(frame), frame)
  if (ncol(X) > 40 || ncol(X) == 0) return(NULL)
  sketch <- crossprod(cbind(X, as.numeric(model.response(frame))), probes(nrow(X)))
  list(formula = text, contrasts = chosen, rows = nrow(X), columns = I(colnames(X)), sketch = unname(sketch))
}

cases <- list()
while (length(cases) < 700) {
  case <- suppressWarnings(one_case())
  if (!is.null(case)) cases[[case$formula]] <- case
}
source("tests/r/fixtures.R")
write_fixture("design", list(data = d, cases = unname(cases)), digits = 12)
