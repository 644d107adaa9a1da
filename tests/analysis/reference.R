# Writes reference.json. Run `Rscript reference.R` in this folder, with car, sandwich and jsonlite.
suppressMessages({library(car); library(sandwich)})
d <- read.csv("rows.csv")
tight <- glm.control(1e-15, 200)
models <- list(
  gaussian = lm(real ~ x * g + z, d, weights = w),
  binomial = glm(cbind(wins, n - wins) ~ x * g + z, binomial("cloglog"), d, control = tight),
  poisson = glm(count ~ x * g + z + offset(off), poisson, d, weights = w, control = tight),
  gamma = glm(amount ~ x * g + z, Gamma, d, control = tight)
)
describe <- function(m) {
  linear <- !inherits(m, "glm")
  if (!linear) m <- update(m, start = coef(m))  # so that the stored weights are the final ones
  test <- if (linear || m$family$family == "Gamma") "F" else "Chisq"
  small <- if (linear) update(m, . ~ . - x:g - z) else update(m, . ~ . - x:g - z, start = NULL)
  if (!linear) m$call$start <- NULL
  hc3 <- vcovHC(m, "HC3")
  list(
    se = c(
      sapply(paste0("HC", 0:3), function(k) unname(sqrt(diag(vcovHC(m, k)))), simplify = FALSE),
      list(cluster = unname(sqrt(diag(vcovCL(m, cluster = d$n)))))
    ),
    f = head(Anova(m, test.statistic = "F")[["Pr(>F)"]], 4),
    wald = head(car:::Anova.default(m, vcov. = hc3, test.statistic = test)[[if (test == "F") "Pr(>F)" else "Pr(>Chisq)"]], 4),
    hypothesis = tail(unlist(linearHypothesis(m, c("gb = gc", "2*x + z = 0.5"), vcov. = hc3, test = test)[2, ]), 2),
    compare = tail(unlist(anova(small, m, test = test)[2, ]), 1),
    influence = unname(cbind(hatvalues(m), cooks.distance(m), rstandard(m))[1:6, ]),
    gvif = unname(suppressMessages(vif(m))[, 1])
  )
}
writeLines(jsonlite::toJSON(lapply(models, describe), digits = 11, pretty = TRUE), "reference.json")
