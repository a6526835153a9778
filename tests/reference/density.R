# Bandwidths and densities from R. Run from this folder: Rscript density.R
library(jsonlite)
columns <- list(c("faithful", "eruptions"), c("faithful", "waiting"), c("quakes", "depth"),
                c("quakes", "stations"), c("airquality", "Wind"), c("mcycle", "accel"))
cases <- lapply(columns, function(column) {
  x <- read.csv(sprintf("../data/%s.csv", column[1]))[[column[2]]]
  list(data = column[1], column = column[2], silverman = bw.nrd0(x),
       sj = bw.SJ(x, nb = 100000, tol = 1e-9))
})
x <- read.csv("../data/faithful.csv")$eruptions
kernels <- c(gaussian = "gaussian", epanechnikov = "epanechnikov", biweight = "biweight",
             triangular = "triangular")
curves <- lapply(kernels, function(kernel) {
  curve <- density(x, bw = 0.25, kernel = kernel, from = 1, to = 6, n = 2^16)
  approx(curve$x, curve$y, seq(1, 6, 0.5))$y
})
write_json(list(bandwidths = cases, curves = curves, ucv = bw.ucv(x, nb = 100000, tol = 1e-9)),
           "density.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
