# Writes penalised.json. Give it a CSV file of support.clinics.clinics(), and run it in this folder.
suppressMessages({library(lmerTest); library(glmmTMB); library(mgcv); library(splines)})
d <- read.csv(commandArgs(TRUE)[1])
for (x in c("a", "b", "g", "area")) d[[x]] <- factor(d[[x]])
sds <- function(v) {  # on a log scale, glmmTMB can only approach zero
  found <- unlist(lapply(v, attr, "stddev")); ifelse(found < 1e-5, 0, found)
}
linear <- function(f, weights = 1) {
  d$prior <<- weights
  m <- lmer(f, d, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)), weights = prior)
  s <- coef(summary(m))
  list(coef = s[, 1], se = s[, 2], p = s[, 5], sd = sort(sds(VarCorr(m))), loglik = logLik(m),
       aic = AIC(m), dispersion = sigma(m)^2, predict = fitted(m)[1:5],
       anova = anova(m, type = 2)[, 6], unrestricted = logLik(refitML(m)))
}
control <- glmmTMBControl(list(rel.tol = 1e-13))
# Amounts: hold any power at its estimate, and make the dispersion Pearson's by turns.
amounts <- function(f, family) {
  is_gamma <- family$family == "Gamma"
  m <- glmmTMB(f, d, family, control = control)
  psi <- getME(m, "theta")[0]; power <- 2
  if (!is_gamma) { psi <- m$fit$par["psi"]; power <- family_params(m) }
  y <- model.response(m$frame); x <- getME(m, "X"); z <- as.matrix(getME(m, "Z"))
  for (turn in 1:25) {
    mu <- fitted(m)
    observed <- (power - 1) * y * mu^(1 - power) + (2 - power) * mu^(2 - power)
    ratio <- if (turn == 1) 1 else dispersion / sds(VarCorr(m)$cond)^2
    gram <- crossprod(cbind(x, z) * sqrt(observed))
    edf <- sum(diag(solve(gram + diag(rep(c(0, ratio), c(ncol(x), ncol(z)))), gram)))
    # Each row's effect, were the row left out, is normal, and so its mean is lognormal.
    if (turn == 1) dispersion <- sum((y - mu)^2 / mu^power) / (nrow(d) - edf)
    information <- ave(observed, d$a, FUN = sum) + ratio
    centre <- log(mu) - (y - mu) * mu^(1 - power) / (information - observed)
    moment <- function(k) exp(k * centre + k^2 * dispersion / (information - observed) / 2)
    total <- moment(2) - moment(1)^2 + dispersion * moment(power)
    share <- dispersion * moment(power) / total * exp(-4 * dispersion / (information - observed))
    dispersion <- dispersion * weighted.mean((y - moment(1))^2 / total, share) *
      (nrow(d) - sum(observed / information)) / (nrow(d) - edf)
    given <- list(betadisp = log(dispersion) * (if (is_gamma) -1 else 1), psi = psi)
    given <- given[lengths(given) > 0]
    m <- glmmTMB(f, d, family, start = given, map = lapply(given, function(x) factor(NA)),
                 control = control)
  }
  s <- coef(summary(m))$cond
  c(list(coef = s[, 1], se = s[, 2], sd = sds(VarCorr(m)$cond), predict = fitted(m)[1:5],
         dispersion = dispersion), if (!is_gamma) list(power = power))
}
marginal <- function(f, family) {
  m <- glmmTMB(f, d, family, control = control)
  s <- coef(summary(m))$cond
  c(list(coef = s[, 1], se = s[, 2], sd = sort(sds(VarCorr(m)$cond)), loglik = -m$fit$objective,
         aic = 2 * (m$fit$objective + length(m$fit$par)), predict = fitted(m)[1:5]),
    if (family$family == "nbinom2") list(theta = sigma(m)))
}
additive <- function(f, family, weights = 1) {
  d$prior <<- weights
  control <- gam.control(epsilon = 1e-11, scale.est = "pearson", newton = list(conv.tol = 1e-10))
  m <- gam(f, family, d, method = "REML", control = control, weights = prior)
  extra <- if (!is.null(m$family$getTheta)) list(extra = m$family$getTheta(TRUE))
  if (startsWith(m$family$family, "Tweedie")) family <- Tweedie(extra$extra, "log")
  if (grepl("^(Gamma|Tweedie|quasi)", family$family)) for (turn in 1:15) {
    dispersion <- sum(residuals(m, "pearson")^2) / (nrow(d) - sum(m$edf))
    m <- gam(f, family, d, method = "REML", control = control, weights = prior, scale = dispersion)
  }
  s <- summary(m); at <- predict(m, se.fit = TRUE)
  c(list(coef = s$p.coeff, se = s$se[seq_along(s$p.coeff)], deviance = deviance(m),
         edf = s$edf[sapply(m$smooth, inherits, "cr.smooth")], predict = fitted(m)[1:5],
         link_se = at$se.fit[1:5]),
    extra)
}
plain <- glmmTMB(total ~ z + g, d, tweedie())
found <- list(
  slopes = linear(real ~ z + g + (1 + z | a) + (1 | b), weights = d$w),
  nested = linear(real ~ z + g + (1 | area / a)),
  apart = linear(real ~ z + (1 + z || a)),
  logistic = marginal(flag ~ z + (1 | a) + (1 | b), binomial()),
  probit = marginal(flag ~ z + (1 | a), binomial("probit")),
  poisson = marginal(count ~ z + (1 + z | a) + offset(log(t)), poisson()),
  theta = marginal(count ~ z + (1 | a) + offset(log(t)), nbinom2()),
  gamma = amounts(amount ~ z + (1 | a), Gamma("log")),
  tweedie = amounts(total ~ z + (1 | a), tweedie()),
  curves = additive(real ~ g + s(x, by = g, k = 7, bs = "cr"), gaussian(), weights = d$w),
  `poisson curve` = additive(count ~ z + s(x, k = 8, bs = "cr") + s(a, bs = "re") + offset(log(t)),
                             poisson()),
  `gamma curve` = additive(amount ~ z + s(x, k = 8, bs = "cr"), Gamma("log"), weights = d$w),
  `quasi curve` = additive(count ~ z + s(x, k = 8, bs = "cr"), quasipoisson()),
  `theta curve` = additive(count ~ z + s(x, k = 8, bs = "cr"), nb()),
  `tweedie curve` = additive(total ~ z + s(x, k = 8, bs = "cr"), tw()),
  power = list(power = family_params(plain), coef = fixef(plain)$cond, loglik = logLik(plain)),
  natural = list(coef = coef(lm(real ~ ns(x, df = 4), d)))
)
entry <- function(x) paste0("[", paste(sprintf("%.10g", as.numeric(x)), collapse = ", "), "]")
object <- function(x, each, gap)
  paste0("{", paste0('"', names(x), '": ', sapply(x, each), collapse = gap), "}")
writeLines(object(found, function(x) object(x, entry, ", "), ",\n"), "penalised.json")
