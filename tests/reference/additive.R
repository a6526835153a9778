# Writes additive.json and additive.csv: mgcv's and scam's answers on seeded simulated data.
# Run from this folder: Rscript additive.R
suppressMessages({library(mgcv); library(scam); library(jsonlite)})
set.seed(11)
n <- 300
d <- data.frame(x = runif(n), z = rexp(n), v = rnorm(n), hour = sample(0:23, n, TRUE),
                g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("u", "w"), n, TRUE),
                id = sprintf("s%02d", sample(20, n, TRUE)), many = sprintf("m%03d", sample(250, n, TRUE)),
                w = runif(n, 0.5, 3), trials = sample(5:20, n, TRUE), start = seq_len(n) %% 100 == 1)
d[1:3] <- round(d[1:3], 4)
effect <- function(labels, sd) rnorm(length(unique(labels)), 0, sd)[as.integer(factor(labels))]
f <- with(d, sin(5 * x) + 0.5 * log1p(z) + 0.6 * x * v + 0.4 * cos(hour * pi / 12) +
            0.5 * (g == "b") * cos(7 * x) + effect(id, 0.3))
d <- within(d, {
  y <- f + rnorm(n, 0, 0.4) + effect(many, 0.4)
  event <- rbinom(n, 1, plogis(1.5 * f - 0.6))
  wins <- rbinom(n, trials, plogis(f - 0.4))
  count <- rpois(n, w * exp(0.6 * f + 1))
  spread <- rnbinom(n, mu = exp(0.6 * f + 1.5), size = 3)
  size <- rgamma(n, 6, 6 / exp(0.4 * f + 1))
  claim <- rTweedie(exp(0.6 * f), 1.4, 1)
  share <- rbeta(n, 20 * plogis(f - 0.4), 20 * plogis(0.4 - f))
  heavy <- f + 0.3 * rt(n, 4)
  grade <- findInterval(2 * f + rlogis(n), c(-1, 1, 2.5)) + 1
  class <- grade - 1 - (grade == 4)
  uneven <- f + rnorm(n, 0, exp(x - 1))
  series <- f + as.numeric(arima.sim(list(ar = 0.6), n, sd = 0.3))
  rising <- plogis(20 * (x - 0.5)) + 0.3 * z + rnorm(n, 0, 0.2)
  bowl <- 4 * (x - 0.4)^2 + rnorm(n, 0, 0.2)
})
numeric <- sapply(d, is.numeric)
d[numeric] <- lapply(d[numeric], signif, 6)
write.csv(d, "additive.csv", row.names = FALSE)
d <- read.csv("additive.csv", stringsAsFactors = TRUE)
new <- d[seq(1, n, by = 20), ]
new$x[1:2] <- c(-0.2, 1.3)  # outside the data
exact <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))

cases <- list()
record <- function(name, formula, arguments, m, covariance = TRUE) {
  p <- predict(m, new, se.fit = TRUE)
  s <- summary(m)
  cases[[name]] <<- list(
    formula = formula, arguments = arguments, fit = unname(p$fit), se = unname(p$se.fit),
    edf = sum(m$edf), scale = m$sig2, deviance = deviance(m), null_deviance = m$null.deviance,
    aic = AIC(m), criterion = unname(m$gcv.ubre), sp = I(as.numeric(m$sp)), names = I(names(coef(m))),
    coef = I(unname(coef(m))), smooths = I(as.character(rownames(s$s.table))), smooth_edf = I(as.numeric(s$edf)),
    smooth_p = I(as.numeric(s$s.pv)), p = I(as.numeric(s$p.pv)))
}
# `...` are lissom's arguments, and also mgcv's but for the family.
case <- function(name, formula, r_family = gaussian(), ...) {
  arguments <- list(...)
  method <- switch(c(arguments$method, "REML")[1], GCV = "GCV.Cp", c(arguments$method, "REML")[1])
  formulas <- if (length(formula) > 1) lapply(formula, as.formula) else as.formula(formula)
  call <- c(list(formulas, data = d, family = r_family, method = method, control = exact),
            arguments[intersect(names(arguments), c("select", "gamma", "knots", "sp"))])
  if (!is.null(arguments$weights)) call$weights <- d[[arguments$weights]]
  record(name, formula, arguments, do.call(gam, call))
}

for (bs in c("tp", "ts", "cr", "cs", "ps", "bs"))
  case(bs, sprintf("y ~ s(x, bs='%s') + s(z, bs='%s', k=7) + g", bs, bs))
for (bs in c("cc", "cp"))
  case(bs, sprintf("y ~ s(x) + s(hour, bs='%s', k=8)", bs), knots = list(hour = c(0, 24)))
case("orders", "y ~ s(x, m=3) + s(z, bs='ps', m=c(1, 1)) + s(hour, m=1)")
case("bs-orders", "y ~ s(x, bs='bs', m=c(3, 2, 1)) + s(hour, bs='bs', m=c(2, 1))")
case("no-null-space", "y ~ x + s(x, m=c(2, 0))")
case("given-knots", "y ~ s(x, bs='cr', k=5) + s(z, k=4)",
     knots = list(x = c(0, 0.2, 0.5, 0.7, 1), z = c(0, 0.5, 1, 2, 3, 5)))
case("given-sp", "y ~ s(x, sp=0.01) + s(z, bs='cr', sp=5) + s(hour, bs='ps')")
case("sp-argument", "y ~ s(x) + te(z, v)", sp = c(-1, 2, 30))
case("unpenalised", "y ~ s(x, k=6, fx=TRUE) + s(z)")
case("surface", "y ~ s(x, v) + s(z)")
case("volume", "y ~ s(x, v, z, k=30)")
case("te", "y ~ te(x, v) + s(z)")
case("te-bases", "y ~ te(x, hour, v, bs=c('tp', 'cc', 'ps'), k=c(5, 4, 4))", knots = list(hour = c(0, 24)))
case("te-dimensions", "y ~ te(x, v, z, d=c(2, 1), k=c(10, 4))")
case("te-fixed-margin", "y ~ te(x, v, k=c(6, 3), fx=c(FALSE, TRUE))")
case("ti", "y ~ ti(x) + ti(v) + ti(x, v)")
case("ti-tp", "y ~ s(x) + s(v) + ti(x, v, bs='tp')")
case("nested", "y ~ s(x) + s(v) + te(x, v)")
case("nested-exactly", "y ~ s(x, bs='cr', k=5) + te(x, v)")
case("nested-surface", "y ~ s(x) + s(x, v)")
case("by-factor", "y ~ g + s(x, by=g)")
case("by-ordered", "y ~ g + s(x) + s(x, by=ordered(g))")
case("by-number", "y ~ s(x) + s(x, by=v, bs='cr')")
case("by-tensor", "y ~ h + te(x, v, by=h, k=4)")
case("id", "y ~ g + s(x, by=g, id=1) + s(z)")
case("id-pooled", "y ~ s(x, id=1, bs='cr') + s(z, id=1)")
case("random", "y ~ s(x) + s(id, bs='re')")
case("random-slope", "y ~ s(x) + s(id, bs='re') + s(g, v, bs='re')")
case("random-many", "y ~ s(x) + s(many, bs='re') + s(id, bs='re')")
case("random-many-ml", "y ~ s(x) + s(many, bs='re')", method = "ML")
case("random-many-poisson", "spread ~ s(x) + s(many, bs='re')", poisson(), family = "poisson")
case("fs", "y ~ s(x) + s(x, g, bs='fs', k=6)")
case("fs-many", "y ~ s(x, id, bs='fs', xt='cr', k=8)")
case("select", "y ~ s(x) + s(w) + te(z, v, k=4)", select = TRUE)
case("gamma", "y ~ s(x) + s(z)", gamma = 1.5)
case("weights", "y ~ s(x, bs='cr') + s(z)", weights = "w")
case("ml", "y ~ s(x) + te(z, v, k=4) + g", method = "ML")
case("gcv", "y ~ s(x) + s(hour) + g", method = "GCV", gamma = 1.4)
case("interactions", "y ~ g * h * v + g:z + I(x^2) + I(z > 1)")
case("no-intercept", "y ~ 0 + v + g + h + g:h + s(x)")
case("nesting", "y ~ g/v + (x + z + h)^2 - x:z")
case("cell-means", "y ~ g:h - 1 + s(x)")
case("logit", "event ~ s(x) + s(z) + h", binomial(), family = "binomial")
case("cloglog", "event ~ s(x) + s(hour)", binomial("cloglog"), family = "binomial", link = "cloglog")
case("logit-ml", "event ~ s(x) + te(z, v, k=3)", binomial(), family = "binomial", method = "ML")
case("ubre", "event ~ s(x) + s(hour)", binomial(), family = "binomial", method = "GCV")
case("trials", "cbind(wins, trials - wins) ~ s(x) + s(id, bs='re')", binomial(), family = "binomial")
case("quasibinomial", "cbind(wins, trials - wins) ~ s(x)", quasibinomial(), family = "quasibinomial")
case("poisson", "count ~ s(x) + s(z) + offset(log(w))", poisson(), family = "poisson")
case("poisson-sqrt", "count ~ s(x) + w", poisson("sqrt"), family = "poisson", link = "sqrt")
case("poisson-gamma", "count ~ s(x) + s(w)", poisson(), family = "poisson", gamma = 2)
case("quasipoisson", "spread ~ s(x) + s(hour)", quasipoisson(), family = "quasipoisson")
case("gamma-inverse", "size ~ s(x) + s(hour)", Gamma(), family = "gamma")
case("gamma-log", "size ~ s(x) + s(hour)", Gamma("log"), family = "gamma", link = "log", weights = "w")
case("gamma-gcv", "size ~ s(x) + s(hour)", Gamma("log"), family = "gamma", link = "log", method = "GCV")
case("inverse-gaussian", "size ~ s(x) + z", inverse.gaussian("log"), family = "inverse_gaussian", link = "log")
case("gaussian-log", "size ~ s(x) + z", gaussian("log"), family = "gaussian", link = "log")
case("negative-binomial", "spread ~ s(x) + s(hour)", nb(), family = "negative_binomial")
case("tweedie", "claim ~ s(x) + s(hour)", tw(), family = "tweedie")
case("beta", "share ~ s(x) + s(hour)", betar(), family = "beta")
case("student-t", "heavy ~ s(x) + s(hour)", scat(), family = "student_t")
case("ordinal", "grade ~ s(x) + s(hour)", ocat(R = 4), family = "ordinal")
case("multinomial", c("class ~ s(x) + z", "~ s(x) + s(hour)"), multinom(K = 2), family = "multinomial")
case("gaussian-ls", c("uneven ~ s(x) + s(hour)", "~ s(x)"), gaulss(b = 1e-9), family = "gaussian_ls")
case("gamma-ls", c("size ~ s(x) + s(hour)", "~ z"), gammals(link = list("identity", "identity")), family = "gamma_ls")

record("ar1", "series ~ s(x, bs='cr') + s(hour)", list(rho = 0.6, ar_start = "start"),
       bam(series ~ s(x, bs = "cr") + s(hour), data = d, rho = 0.6, AR.start = d$start, method = "fREML"))

shapes <- list(
  increasing = list("rising ~ s(x, shape='increasing') + z", rising ~ s(x, bs = "mpi") + z),
  decreasing = list("-rising ~ s(x, shape='decreasing') + z", -rising ~ s(x, bs = "mpd") + z),
  convex = list("bowl ~ s(x, shape='convex')", bowl ~ s(x, bs = "cx")),
  concave = list("-bowl ~ s(x, shape='concave')", -bowl ~ s(x, bs = "cv")))
shapes <- lapply(shapes, function(each) {
  p <- predict(scam(each[[2]], data = d), new[-(1:2), ], se.fit = TRUE)
  list(formula = each[[1]], fit = unname(c(p$fit)), se = unname(c(p$se.fit)))
})
write_json(list(cases = cases, shapes = shapes), "additive.json", digits = I(8), auto_unbox = TRUE)
