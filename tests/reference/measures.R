# Writes measures.json: every measure that fitcli reports for each family and loss on visits.csv, as R gives it; and the
# errors, tests and predictions of the probit, negative binomial and gamma families.
# Needs quantreg, MASS, nnet, sandwich, car and jsonlite. Run it in this folder: Rscript measures.R
d <- read.csv("visits.csv")
strict <- glm.control(epsilon = 1e-14, maxit = 200)
expected <- list()
hold <- function(options, ...) expected[[options]] <<- rapply(list(...), unname, how = "list")

of_residuals <- function(r, w = rep(1, nrow(d))) {
  mse <- weighted.mean(r^2, w)
  list(mse = mse, rmse = sqrt(mse), r_squared = 1 - mse / weighted.mean((d$y - weighted.mean(d$y, w))^2, w))
}
of_lm <- function(m, w) {
  s <- summary(m)
  f <- s$fstatistic
  c(of_residuals(resid(m), w), adj_r_squared = s$adj.r.squared, residual_sd = s$sigma, f_statistic = f[[1]],
    f_p_value = pf(f[[1]], f[[2]], f[[3]], lower.tail = FALSE), aic = AIC(m))
}
hold("-y y -x x+g", metrics = of_lm(lm(y ~ x + g, d), rep(1, nrow(d))))
hold("-y y -x x+g --weights w", metrics = of_lm(lm(y ~ x + g, d, weights = w), d$w))
m <- lm(y ~ x + g, d, weights = 1 / hours^2)
explained <- deviance(update(m, . ~ 1)) - deviance(m)
hold("-y y -x x+g --sigma hours", metrics = modifyList(of_lm(m, 1 / d$hours^2), list(
  chi_squared = deviance(m), reduced_chi_squared = deviance(m) / df.residual(m), f_statistic = explained / 3,
  f_p_value = pchisq(explained, 3, lower.tail = FALSE))))
m <- MASS::rlm(y ~ x + u, d, acc = 1e-14, maxit = 1000)
hold("-y y -x x+u --loss huber", metrics = c(of_residuals(resid(m)), mae = mean(abs(resid(m))), delta = 1.345 * m$s))
m <- quantreg::rq(y ~ x + u, 0.5, d)
hold("-y y -x x+u --loss absolute", metrics = c(of_residuals(resid(m)), mae = mean(abs(resid(m)))), compared_aic = AIC(m)[[1]])
m <- quantreg::rq(y ~ x + u, 0.8, d, weights = w)
hold("-y y -x x+u --quantile 0.8 --weights w", compared_aic = AIC(m)[[1]],
  metrics = c(of_residuals(resid(m), d$w), mae = weighted.mean(abs(resid(m)), d$w), quantile = 0.8))

m <- nnet::multinom(mode ~ x + u, d, reltol = 1e-16, abstol = 0, maxit = 5000, trace = FALSE)
hold("-y mode -x x+u --family multinomial", metrics = list(accuracy = mean(predict(m) == d$mode), deviance = deviance(m),
  null_deviance = deviance(update(m, . ~ 1)), aic = AIC(m)))

of_glm <- function(m) {
  found <- list(deviance = deviance(m), null_deviance = m$null.deviance, aic = AIC(m))
  dispersion <- sum(resid(m, "pearson")^2) / df.residual(m)
  if (family(m)$family != "binomial") {
    spread <- if (is.null(m$theta)) list(dispersion = dispersion) else list(theta = m$theta)
    return(c(found, spread, rmse = sqrt(mean(resid(m, "response")^2))))
  }
  h <- fitted(m)
  yes <- m$y * m$prior.weights
  no <- m$prior.weights - yes
  auc <- sum(outer(yes, no) * (sign(outer(h, h, "-")) + 1) / 2) / sum(yes) / sum(no)
  c(found, accuracy = sum(ifelse(h >= 0.5, yes, no)) / sum(yes + no), auc = auc, true_positives = sum(yes[h >= 0.5]),
    false_positives = sum(no[h >= 0.5]), true_negatives = sum(no[h < 0.5]), false_negatives = sum(yes[h < 0.5]),
    if (is.matrix(m$model[[1]])) list(dispersion = dispersion))
}

# `fit` takes a table. Whole weights are repeats, so those of n are checked against the table written out.
hold_glm <- function(options, fit) {
  m <- fit(d)
  table <- coef(summary(m))
  link <- predict(m, head(d, 3), se.fit = TRUE)
  reach <- link$se.fit * if (family(m)$family == "Gamma") qt(0.975, df.residual(m)) else qnorm(0.975)
  hold(options, metrics = of_glm(m), estimate = table[, 1], std_error = table[, 2], p_value = table[, 4],
    predictions = c(family(m)$linkinv(rbind(link$fit, link$fit - reach, link$fit + reach))))
  hold(paste(options, "--robust"), std_error = sqrt(diag(sandwich::vcovHC(m, "HC3"))))
  hold(paste(options, "--cluster site"), std_error = sqrt(diag(sandwich::vcovCL(m, cluster = d$site, type = "HC1"))))
  hold(paste(options, "--anova"), anova = car::Anova(m)[["LR Chisq"]])
  hold(paste(options, "--by g"), groups = lapply(unname(split(d, d$g)), function(rows) c(coef(summary(fit(rows)))[, 1:2])))
  m <- fit(d[rep(seq_len(nrow(d)), d$n), ])
  hold(paste(options, "--weights n"), estimate = coef(m), std_error = coef(summary(m))[, 2], metrics = of_glm(m))
}
by_glm <- function(formula, family) function(rows) do.call(glm, list(formula, family, rows, control = strict))
by_nb <- function(formula) function(rows) do.call(MASS::glm.nb, list(formula, rows, control = glm.control(1e-12, 200)))
for (link in c("logit", "probit")) {
  name <- if (link == "logit") "--family logistic" else "--family probit"
  hold_glm(paste("-y won -x x+u", name), by_glm(won ~ x + u, binomial(link)))
  hold_glm(paste("-y hits -x x+u --trials n --offset w/4", name), by_glm(cbind(hits, n - hits) ~ x + u + offset(w / 4), binomial(link)))
}
hold_glm("-y count -x x+u --offset log(hours) --family poisson", by_glm(count ~ x + u + offset(log(hours)), poisson))
hold_glm("-y count -x x+u --family negbin", by_nb(count ~ x + u))
hold_glm("-y count -x x+u --offset log(w) --family negbin", by_nb(count ~ x + u + offset(log(w))))
hold_glm("-y hours -x x+u --family gamma", by_glm(hours ~ x + u, Gamma("log")))
hold_glm("-y hours -x x+u --offset log(w) --family gamma", by_glm(hours ~ x + u + offset(log(w)), Gamma("log")))

lines <- sapply(expected, function(values) jsonlite::toJSON(values, digits = I(11), auto_unbox = TRUE))
writeLines(c("{", paste0('"', names(expected), '": ', lines, collapse = ",\n"), "}"), "measures.json")
