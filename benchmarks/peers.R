# One timed task for the benchmarks. It prints {"seconds": ..., "answer": [...]} as its last line.
arguments <- commandArgs(TRUE)
names <- strsplit(arguments[3], ",")[[1]]
d <- as.data.frame(matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = length(names)))
names(d) <- names
if ("g" %in% names) d$g <- factor(d$g)
f <- if (nzchar(arguments[4])) as.formula(arguments[4])

# The fitted values of the first rows, after the summary.
smoothed <- function(fit) {
  summary(fit)
  head(fitted(fit), 200)
}
tracks <- function(discrete) {
  d[c("speaker", "word", "group")] <<- lapply(d[c("speaker", "word", "group")], factor)
  mgcv::bam(f2 ~ s(time), data = d[1:600, ], discrete = discrete)
  function(d) smoothed(mgcv::bam(f, data = d, rho = 0.6, AR.start = !duplicated(d$token), discrete = discrete))
}

# Each task does its set-up, and returns the call to time.
tasks <- list(
  lm = function() function(d) t(coef(summary(lm(f, d)))[, 1:2]),
  fixest = function() function(d) t(fixest::coeftable(fixest::feols(f, d, vcov = "iid"))[, 1:2]),
  rstanarm = function() function(d) {
    summary(rstanarm::stan_glm(f, data = d, prior = NULL, refresh = 0))[seq_len(ncol(d)), "mean"]
  },
  brms = function() {
    compiled <- brms::brm(f, d, chains = 0, silent = 2)
    function(d) summary(update(compiled, newdata = d, chains = 4, iter = 2000, recompile = FALSE, refresh = 0))$fixed$Estimate
  },
  afex = function() {
    d[c("a", "b", "c")] <<- lapply(d[c("a", "b", "c")], factor)
    function(d) sort(anova(afex::aov_car(f, d, fun_aggregate = mean))$`Pr(>F)`)
  },
  gam = function() function(d) smoothed(mgcv::gam(f, data = d, method = "REML")),
  bam = function() tracks(FALSE),
  bam_discrete = function() tracks(TRUE),
  power = function() function(d) rowMeans(replicate(nrow(d), {
    x <- runif(100, 0, 3)
    y <- log(x) + rnorm(100, 0, 3)
    c(coef(summary(lm(y ~ x)))[2, 4], coef(summary(lm(y ~ log(x))))[2, 4]) < 0.05
  }))
)
task <- suppressMessages(tasks[[arguments[1]]]())
if (!startsWith(arguments[1], "bam")) {
  invisible(suppressWarnings(task(if (arguments[1] == "afex") d else head(d, 600))))
}
start <- Sys.time()
answer <- task(d)
seconds <- as.numeric(Sys.time() - start, units = "secs")
cat("\n", jsonlite::toJSON(list(seconds = seconds, answer = unname(c(answer))), auto_unbox = TRUE, digits = NA), "\n", sep = "")
