# Writes bases.json. Run from this folder: Rscript bases.R
suppressMessages({ library(splines); library(earth); library(jsonlite) })
quakes <- read.csv("../data/quakes.csv")
new <- data.frame(depth = c(10, 40, 333, 680, 800), mag = c(3.5, 4, 5.1, 6.4, 7))

linear <- function(right) {
  m <- lm(as.formula(paste("stations ~", right)), quakes)
  rows <- if (grepl("cut", right)) 2:4 else 1:5
  p <- suppressWarnings(predict(m, new[rows, ], se.fit = TRUE))
  list(names = names(coef(m)), coef = unname(coef(m)), rows = rows - 1, fit = unname(p$fit),
       se = unname(p$se.fit))
}
rights <- c(
  "poly(depth, 1)", "poly(depth, 6)", "poly(mag, 3, raw = TRUE)", "poly(depth, mag, degree = 3)",
  "poly(depth, mag, degree = 2, raw = TRUE)", "mag + I(mag^2) + I(mag^3)",
  "bs(depth)", "bs(depth, 7)", "bs(depth, df = 6, degree = 5)", "bs(depth, knots = c(300, 300, 100))",
  "0 + bs(depth, df = 6, degree = 2, intercept = TRUE)",
  "bs(depth, df = 5, Boundary.knots = c(100, 600))",
  "bs(depth, knots = quantile(depth, c(0.25, 0.5)), degree = 1)",
  "ns(depth, 1)", "ns(depth, 2)", "ns(depth, 3)", "ns(depth, df = 9)",
  "0 + ns(depth, 5, intercept = TRUE)", "ns(depth, knots = c(200, 500), Boundary.knots = c(100, 600))",
  "ns(log(depth), 3) * poly(mag, 2)", "cut(depth, 5)", "0 + cut(mag, 3, right = FALSE, dig.lab = 4)",
  "cut(depth, c(-Inf, 100, 400.5, Inf)) * mag",
  "cut(depth, c(40, 200, 680), include.lowest = TRUE)",
  'cut(depth, c(0, 70, 300, 700), labels = c("shallow", "middle", "deep"))'
)

train <- quakes[c(TRUE, FALSE), ]
test <- quakes[c(FALSE, TRUE), ]
earth_error <- function(degree) {
  m <- earth(depth ~ lat + long + mag, train, degree = degree)
  sqrt(mean((predict(m, test) - test$depth)^2))
}

write_json(list(
  new = as.list(new), linear = sapply(rights, linear, simplify = FALSE),
  labels = lapply(list(c(18, 80) * 1e3, c(18, 80) + 1e6, c(18, 80) + 1e14, c(2, 2), c(0, 0)),
                  function(x) list(x = x, levels = levels(cut(x, 3)))),
  earth = c(earth_error(1), earth_error(2))
), "bases.json", digits = NA, auto_unbox = TRUE)
