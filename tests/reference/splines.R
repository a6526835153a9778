# Writes splines.json. Run from this folder: Rscript splines.R
suppressMessages({ library(mgcv); library(fields); library(jsonlite) })
mcycle <- read.csv("../data/mcycle.csv")
topo <- read.csv("../data/topo.csv")
quakes <- read.csv("../data/quakes.csv")[1:300, ]
tight <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))

times <- c(-5, 3, 14.1, 22, 30.5, 57, 70)
spline <- function(...) {
  m <- smooth.spline(mcycle$times, mcycle$accel, all.knots = TRUE,
                     control.spar = list(tol = 1e-9, high = 2.5), ...)
  list(edf = m$df, fit = predict(m, times)$y, slope = predict(m, times, deriv = 1)$y)
}
all_knots <- gam(accel ~ s(times, bs = "cr", k = 94), data = mcycle, method = "REML", control = tight)

sites <- data.frame(x = c(0.5, 3, 5.5, 8), y = c(1, 3, 6, -1))
plate <- function(method) {
  m <- gam(z ~ s(x, y, k = 52), data = topo, method = method, control = tight)
  p <- predict(m, sites, se.fit = TRUE)
  list(edf = sum(m$edf), fit = c(p$fit), se = c(p$se.fit))
}
solid <- Tps(as.matrix(quakes[c("long", "lat", "mag")]), quakes$depth, scale.type = "unscaled",
             lambda = 0.5, give.warnings = FALSE)

write_json(list(
  times = times, df = spline(df = 12), GCV = spline(),
  REML = list(edf = sum(all_knots$edf), fitted = c(fitted(all_knots)),
              se = c(predict(all_knots, se.fit = TRUE)$se.fit)),
  sites = as.list(sites), plate = list(REML = plate("REML"), GCV = plate("GCV.Cp")),
  solid = list(edf = solid$eff.df, fitted = c(fitted(solid))[1:20])
), "splines.json", digits = 10, auto_unbox = TRUE)
