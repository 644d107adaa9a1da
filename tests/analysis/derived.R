# Writes derived.json. Give it a CSV file of support.clinics.clinics(), and run it in this folder.
suppressMessages({library(lmerTest); library(glmmTMB); library(clubSandwich); library(numDeriv)})
d <- read.csv(commandArgs(TRUE)[1])
d$kind <- factor(d$a %% 4)
for (x in c("a", "b", "g", "area")) d[[x]] <- factor(d[[x]])

# Joint tests and a contrast under CR2.
hotelling <- function(m, pattern, cluster) {
  test <- Wald_test(m, constrain_zero(grep(pattern, names(na.omit(coef(m))))),
                    vcov = "CR2", cluster = cluster, test = "HTZ")
  c(test$Fstat, test$df_denom, test$p_val)
}
m <- lm(real ~ z + x + g + kind, d)
pair <- linear_contrast(m, "CR2", rbind(c(0, 0, 0, 0, 0, -1, 1, 0)), cluster = d$a, p_values = TRUE)
cr2 <- list(
  g = hotelling(m, "^g", d$a), kind = hotelling(m, "^kind", d$a),
  all = hotelling(m, "^[zxgk]", d$a), numbers = hotelling(m, "^[zx]", d$a),
  pair = c(pair$Est, pair$SE, pair$CI_L, pair$p_val),
  absorbed = hotelling(lm(real ~ z + g + area + b, d), "^g", d$area)
)

tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
m <- lmer(real ~ z + g + kind + (z | a), d, control = tight)
tests <- anova(m, type = 2)
ml <- function(f) logLik(lmer(f, d, REML = FALSE, control = tight))
linear <- list(
  f = tests[["F value"]], df = tests$DenDF, p = tests[["Pr(>F)"]],
  ratio = 2 * (ml(real ~ z + g + kind + (z | a)) - ml(real ~ z + kind + (z | a)))
)

# Population averages, integrated by Gauss and Hermite, with errors from all the parameters.
jacobi <- matrix(0, 60, 60); jacobi[abs(row(jacobi) - col(jacobi)) == 1] <- rep(sqrt(1:59), each = 2)
rule <- eigen(jacobi)
population <- function(f, family, has_slope) {
  m <- glmmTMB(f, d, family, control = glmmTMBControl(list(rel.tol = 1e-13)))
  average <- function(p, rows) {
    s <- exp(p[5:6])
    variance <- s[1]^2 + 0 * rows$z
    if (has_slope)
      variance <- variance + s[2]^2 * rows$z^2 + 2 * prod(s) * rows$z * p[7] / sqrt(1 + p[7]^2)
    eta <- drop(model.matrix(~ z + g, rows) %*% p[1:4])
    mean(family$linkinv(eta + outer(sqrt(variance), rule$values)) %*% rule$vectors[1, ]^2)
  }
  wanted <- function(p) {
    means <- sapply(c("p", "q"), function(k) average(p, transform(d, g = factor(k, levels(g)))))
    moved <- sapply(c(-1e-3, 1e-3), function(h) average(p, transform(d, z = z + h)))
    c(means, diff(means), diff(moved) / 2e-3, average(p, transform(d, z = 1)))
  }
  slopes <- jacobian(wanted, m$fit$par)
  list(estimate = wanted(m$fit$par), se = sqrt(diag(slopes %*% m$sdr$cov.fixed %*% t(slopes))))
}
found <- list(
  cr2 = cr2, linear = linear,
  poisson = population(count ~ z + g + (z | a), poisson(), TRUE),
  logit = population(flag ~ z + g + (1 | a), binomial(), FALSE),
  cloglog = population(I(count > 1) ~ z + g + (z | a), binomial("cloglog"), TRUE)
)
entry <- function(x) paste0("[", paste(sprintf("%.10g", as.numeric(x)), collapse = ", "), "]")
object <- function(x, each, gap)
  paste0("{", paste0('"', names(x), '": ', sapply(x, each), collapse = gap), "}")
writeLines(object(found, function(x) object(x, entry, ", "), ",\n"), "derived.json")
