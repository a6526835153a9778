# Makes local.json: Rscript tests/reference/local.R, from the project's root.
library(jsonlite)

case <- function(file, x, y, span, degree, robust = 0, weighted = FALSE) {
  d <- na.omit(read.csv(file.path("tests/data", paste0(file, ".csv")))[c(x, y)])
  d$w <- if (weighted) 1 + seq_len(nrow(d)) %% 4 else 1
  model <- loess(reformulate(x, y), d, weights = w, span = span, degree = degree,
                 surface = "direct", statistics = "exact", iterations = robust + 1,
                 family = if (robust) "symmetric" else "gaussian")
  # Some rows, and points between rows and outside the data.
  new <- d[round(seq(1, nrow(d), length.out = 8)), x, drop = FALSE]
  new <- rbind(new, new * 1.07)
  # With se = TRUE, R's robust prediction leaves the weights out, and so is not the model's own.
  se <- if (robust && weighted) list() else unname(predict(model, new, se = TRUE)$se.fit)
  list(file = file, x = I(x), y = y, span = span, degree = degree, robust = robust,
       weighted = weighted, new = as.list(new), fit = unname(predict(model, new)),
       se = se, edf = model$trace.hat)
}

cases <- list(
  case("mcycle", "times", "accel", 0.3, 2),
  case("mcycle", "times", "accel", 0.2, 1, weighted = TRUE),
  case("mcycle", "times", "accel", 0.15, 0),
  case("mcycle", "times", "accel", 1.6, 2),
  case("faithful", "waiting", "eruptions", 0.5, 1, robust = 3),
  case("quakes", "mag", "stations", 0.6, 2, robust = 2, weighted = TRUE),
  case("topo", c("x", "y"), "z", 0.5, 2),
  case("quakes", c("lat", "long"), "depth", 0.2, 2),
  case("airquality", c("Solar.R", "Wind", "Temp"), "Ozone", 2, 1),
  case("quakes", c("lat", "long", "depth", "mag"), "stations", 0.75, 2)
)
write_json(cases, "tests/reference/local.json", digits = I(12), auto_unbox = TRUE)
