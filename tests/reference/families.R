# Writes families.json: R's deviances, log likelihoods and Fisher weights for weighted rows.
# Run in this folder: Rscript families.R
suppressMessages({library(mgcv); library(qgam); library(jsonlite)})

w <- c(1, 2, 0.5, 3, 1)
mu <- c(1, 2, 2.5, 4, 0.3)
counts <- c(0, 1, 3, 7, 2)
amounts <- c(0.2, 1.5, 3, 7, 0.4)
cases <- list()
add <- function(family, link, y, eta, w, theta = numeric(), scale = 1, ...) {
  values <- lapply(list(y = y, eta = eta, w = w, theta = theta, ...), I)
  cases[[length(cases) + 1]] <<- c(list(family = family, link = link, scale = scale), values)
}

glm_case <- function(family, y, mu, w, scale = 1, likelihood = TRUE) {
  eta <- family$linkfun(mu)
  deviance <- family$dev.resids(y, mu, w)
  saturated <- fix.family.ls(family)$ls(y, w, w, scale)
  if (family$family == "binomial") saturated[1] <- sum(dbinom(y * w, w, y, log = TRUE))
  add(family$family, family$link, y, eta, w, scale = scale, deviance = deviance,
      information = w * family$mu.eta(eta)^2 / family$variance(mu),
      pearson = sum(w * (y - mu)^2 / family$variance(mu)),
      fletcher = sum(fix.family.var(family)$dvar(mu) * (y - mu) / family$variance(mu)),
      scale_slope = -saturated[2] * scale,
      minus_log_likelihood = if (likelihood) sum(deviance) / (2 * scale) - saturated[1] else numeric())
}
shares <- c(0, 0.5, 1, 0.3, 0.25)
trials <- c(1, 2, 5, 10, 4)
chances <- c(0.2, 0.3, 0.9, 0.5, 0.01)
for (link in c("identity", "log", "inverse")) glm_case(gaussian(link), amounts, mu, w, 1.7)
for (link in c("logit", "probit", "cloglog", "cauchit", "log")) glm_case(binomial(link), shares, chances, trials)
for (link in c("log", "identity", "sqrt")) glm_case(poisson(link), counts, mu, w)
for (link in c("inverse", "identity", "log")) glm_case(Gamma(link), amounts, mu, w, 0.7)
for (link in c("1/mu^2", "inverse", "log")) glm_case(inverse.gaussian(link), amounts, mu, w, 0.7)
glm_case(quasipoisson(), counts, mu, w, 1.7, FALSE)
glm_case(quasibinomial(), shares, chances, trials, 1.7, FALSE)

f <- nb()
add("nb", "log", counts, log(mu), w, 0.3, deviance = f$dev.resids(counts, mu, w, 0.3),
    information = f$Dd(counts, mu, 0.3, w, 0)$EDmu2 * mu^2 / 2,
    minus_log_likelihood = f$aic(counts, mu, 0.3, w, 0) / 2)

f <- tw()
y <- c(0, 0.01, 3, 70, 0.4)
for (theta in c(-4, -1, 0.3, 4)) for (scale in c(0.02, 1.7, 30)) {
  deviance <- f$dev.resids(y, mu, w, theta)
  add("tw", "log", y, log(mu), w, theta, scale, deviance = deviance,
      information = f$Dd(y, mu, theta, w, 0)$EDmu2 * mu^2 / 2,
      minus_log_likelihood = sum(deviance) / (2 * scale) - unname(f$ls(y, w, theta, scale)$ls))
}

f <- scat()
add("scat", "identity", amounts, mu, w, c(0.3, 0.2), deviance = f$dev.resids(amounts, mu, w, c(0.3, 0.2)),
    minus_log_likelihood = f$aic(amounts, mu, c(0.3, 0.2), w, 0) / 2)

f <- ocat(R = 4)
y <- c(1, 2, 3, 4, 2)
deviance <- c(f$dev.resids(y, mu, w, c(0.1, 0.3)))
add("ocat", "logit", y - 1, mu, w, c(0.1, 0.3), deviance = deviance,
    information = f$Dd(y, mu, c(0.1, 0.3), w, 0)$EDmu2 / 2, minus_log_likelihood = sum(deviance) / 2)

f <- elf(qu = 0.9, co = 0.4, theta = 0.3)
add("elf", "identity", amounts, mu, w, deviance = f$dev.resids(amounts, mu, w, 0.3))

# These families give their deviance only through a fit.
set.seed(1)
x <- runif(30)
y <- rbeta(30, 2 + x, 3)
fit <- gam(y ~ x, family = betar())
add("betar", "logit", y, c(predict(fit)), rep(1, 30), fit$family$getTheta(), deviance = residuals(fit)^2,
    information = fit$family$Dd(y, fitted(fit), fit$family$getTheta(), 1, 0)$EDmu2 *
      (fitted(fit) * (1 - fitted(fit)))^2 / 2,
    minus_log_likelihood = -c(logLik(fit)))
fit <- gam(list(y ~ x, ~x), family = gaulss())
add("gaulss", NA, y, rbind(fitted(fit)[, 1], -log(fitted(fit)[, 2])), rep(1, 30),
    deviance = residuals(fit)^2, minus_log_likelihood = -c(logLik(fit)))
fit <- gam(list(y ~ x, ~x), family = gammals())
add("gammals", NA, y, rbind(log(fitted(fit)[, 1]), fitted(fit)[, 2]), rep(1, 30),
    deviance = residuals(fit)^2, minus_log_likelihood = -c(logLik(fit)))
y <- rbinom(30, 3, 0.3 + 0.4 * x)
fit <- gam(list(y ~ x, ~x, ~x), family = multinom(K = 3))
# Here logLik(fit) disagrees with the fit's own probabilities and deviance, so use those.
add("multinom", NA, y, unname(t(predict(fit))), rep(1, 30), deviance = residuals(fit)^2,
    minus_log_likelihood = -sum(log(predict(fit, type = "response")[cbind(1:30, y + 1)])))

write_json(cases, "families.json", digits = NA, auto_unbox = TRUE)
