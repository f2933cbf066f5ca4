# Writes from_r.json, the expected values for survey.csv (made-up data). Needs the sandwich package.
# Run it in this folder: Rscript from_r.R
d <- read.csv("survey.csv")
d$won <- d$won == "yes"
new <- data.frame(x = c(2, 11), z = c(0.5, -3), city = c("Oslo", "Rome"), k = c(5, 10), w = c(2, 4))
strict <- glm.control(epsilon = 1e-14, maxit = 100)
logit <- function(formula, ...) suppressWarnings(glm(formula, binomial, d, control = strict, ...))
models <- list(
  "-y y -x x+z" = lm(y ~ x + z, d),
  "-y y -x x+z --no-intercept" = lm(y ~ 0 + x + z, d),
  "-y y -x x+z --weights w" = lm(y ~ x + z, d, weights = w),
  "-y y -x poly(x,3)+log(x)+x:z" = lm(y ~ x + I(x^2) + I(x^3) + log(x) + x:z, d),
  "-y y -x 1/x+sqrt(x)+sin(z)+cos(z)+exp(z)" = lm(y ~ I(1 / x) + sqrt(x) + sin(z) + cos(z) + exp(z), d),
  "-y y -x x+z --degree 2" = lm(y ~ x + z + I(x^2) + I(x * z) + I(z^2), d),
  "-y y -x x+city" = lm(y ~ x + city, d),
  "-y y -x x+city --no-intercept" = lm(y ~ 0 + x + city, d),
  "-y y -x x+city+x:city --weights w" = lm(y ~ x * city, d, weights = w),
  "-y y -x city+x:city" = lm(y ~ city + x:city, d),
  "-y y -x x+city+cat(k)+city:cat(k)" = lm(y ~ x + city * factor(k), d),
  "-y won -x x+z --family logistic" = logit(won ~ x + z),
  "-y won -x x+city+x:city --family logistic" = logit(won ~ x * city),
  "-y won -x poly(x,2)+city+cat(k) --family logistic" = logit(won ~ x + I(x^2) + city + factor(k)),
  "-y won -x x+z --family logistic --weights w" = glm(won ~ x + z, binomial, d, weights = w, control = strict)
)
field <- function(name, values) sprintf('"%s": [%s]', name, paste(sprintf("%.15g", values), collapse = ", "))
describe <- function(m) {
  s <- summary(m)
  table <- coef(s)
  linear <- !inherits(m, "glm")
  ends <- if (linear) confint(m, level = 0.9) else confint.default(m, level = 0.9)
  fields <- c(
    field("estimate", table[, 1]), field("std_error", table[, 2]), field("statistic", table[, 3]),
    field("p_value", table[, 4]), field("ci_low", ends[, 1]), field("ci_high", ends[, 2]),
    field("robust", sqrt(diag(sandwich::vcovHC(m, "HC3")))), field("aic", AIC(m)),
    field("fitted", fitted(m)[1:5]), field("cook", sort(cooks.distance(m), decreasing = TRUE)[1:3])
  )
  if (linear) {
    new_weights <- if (is.null(m$weights)) 1 else new$w
    c(fields, field("r_squared", s$r.squared), field("adj_r_squared", s$adj.r.squared),
      field("residual_sd", s$sigma), field("f_statistic", s$fstatistic[1]),
      field("confidence", t(predict(m, new, interval = "confidence"))),
      field("prediction", t(predict(m, new, interval = "prediction", weights = new_weights))))
  } else {
    link <- predict(m, new, se.fit = TRUE)
    c(fields, field("deviance", m$deviance), field("null_deviance", m$null.deviance),
      field("confidence", t(plogis(link$fit + outer(link$se.fit, qnorm(c(0.5, 0.025, 0.975)))))))
  }
}
entries <- sprintf('"%s": {\n  %s\n}', names(models), sapply(models, function(m) paste(describe(m), collapse = ",\n  ")))
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "from_r.json")
