# Makes selection.json: Rscript tests/reference/selection.R, from the project's root.
library(jsonlite)
library(splines)
library(mgcv)

wage <- read.csv("src/lissom/datasets/wage.csv", stringsAsFactors = TRUE)
wage$w <- 1 + seq_len(nrow(wage)) %% 3

compared <- function(formulas, family, smooth = FALSE) {
  fit <- function(text) {
    if (smooth) gam(as.formula(text), family, wage, weights = w, method = "REML",
                    control = gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9)))
    else glm(as.formula(text), family, wage, weights = w, control = glm.control(1e-12))
  }
  scaled <- family != "binomial"
  table <- do.call(anova, c(lapply(formulas, fit), test = if (scaled) "F" else "Chisq"))
  list(formulas = formulas, family = tolower(family), smooth = smooth,
       residual_df = table[["Resid. Df"]], deviance = table[["Resid. Dev"]],
       statistic = table[[if (scaled) "F" else "Deviance"]][-1], p_value = table[[ncol(table)]][-1])
}

stepped <- function(formula, family, criterion, direction) {
  full <- glm(as.formula(formula), family, wage, weights = w)
  start <- if (direction == "forward") update(full, . ~ 1, family = family) else full
  start$call$family <- family
  model <- step(start, formula(full), direction = direction, trace = 0,
                k = if (criterion == "bic") log(nrow(wage)) else 2)
  list(formula = formula, family = family, criterion = criterion, direction = direction,
       terms = I(attr(terms(model), "term.labels")), deviance = deviance(model),
       scores = I(model$anova$AIC))
}

right <- "poly(age, 3) + year + education * jobclass + race * health + maritl + health_ins"
write_json(list(
  anova = list(
    compared(sprintf("wage ~ poly(age, %d)", 1:5), "gaussian"),
    compared(c("I(wage > 150) ~ age", "I(wage > 150) ~ ns(age, 4) + year"), "binomial"),
    compared(c("wage ~ age + year + race", "wage ~ age + year", "wage ~ age"), "Gamma"),
    compared(c("wage ~ age + education", "wage ~ s(age) + education",
               "wage ~ s(age) + year + education"), "gaussian", smooth = TRUE)
  ),
  step = list(
    stepped(paste("wage ~", right), "gaussian", "aic", "both"),
    stepped(paste("wage ~", right), "gaussian", "bic", "backward"),
    stepped(paste("wage ~", right), "gaussian", "bic", "forward"),
    stepped(paste("I(wage > 150) ~", right), "binomial", "bic", "both")
  )
), "tests/reference/selection.json", digits = 12, auto_unbox = TRUE)
