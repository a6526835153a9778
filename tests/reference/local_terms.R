# Makes local_terms.json: Rscript tests/reference/local_terms.R, from the project's root.
library(jsonlite)
library(gam)

air <- na.omit(read.csv("tests/data/airquality.csv"))
air$w <- 1 + seq_len(nrow(air)) %% 3
quakes <- read.csv("tests/data/quakes.csv")
wage <- read.csv("src/lissom/datasets/wage.csv")
tables <- list(airquality = air, quakes = quakes, wage = wage)

case <- function(file, formula, family = "gaussian", weighted = FALSE, in_r = formula) {
  d <- tables[[file]]
  if (!weighted) d$w <- 1
  model <- gam(as.formula(in_r), family, d, weights = w,
               control = gam.control(1e-10, 1e-10, maxit = 200, bf.maxit = 200))
  rows <- round(seq(1, nrow(d), length.out = 25))
  link <- predict(model, se.fit = TRUE)
  terms <- predict(model, type = "terms", se.fit = TRUE)
  last <- ncol(terms$fit)
  list(file = file, formula = formula, family = family, weighted = weighted, rows = rows - 1,
       link = unname(link$fit[rows]), se = unname(link$se.fit[rows]),
       last_term = unname(terms$fit[rows, last]), last_se = unname(terms$se.fit[rows, last]),
       deviance = deviance(model), null_deviance = model$null.deviance,
       edf = nrow(d) - model$df.residual)
}

cases <- list(
  case("airquality", "Ozone ~ lo(Temp)"),
  case("airquality", "Ozone ~ Solar.R + lo(Wind, span = 0.7) + lo(Temp)", weighted = TRUE),
  # With degree = 2, gam 1.22 runs only beside another kind of smooth. s(Wind, 1) is a line.
  case("airquality", "Ozone ~ Wind + lo(Temp, span = 0.8, degree = 2)",
       in_r = "Ozone ~ s(Wind, 1) + lo(Temp, span = 0.8, degree = 2)"),
  case("airquality", "Ozone ~ Solar.R + lo(Wind, Temp)"),
  case("wage", "wage ~ education + ns(year, 3) + lo(age, span = 0.7)"),
  case("wage", "I(wage > 150) ~ year + education + lo(age)", "binomial"),
  case("quakes", "stations ~ lo(depth) + lo(mag)", "poisson")
)
write_json(cases, "tests/reference/local_terms.json", digits = 8, auto_unbox = TRUE)
