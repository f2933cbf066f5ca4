# Makes up visits.csv and writes families.json, what R gives for each loss, family, penalty and test on it.
# Needs quantreg, MASS, nnet, glmnet, sandwich, car and jsonlite. Run it in this folder: Rscript families.R
suppressMessages(library(quantreg))
set.seed(1)
size <- 180
d <- data.frame(
  x = round(runif(size, 1, 9), 3), z = round(rnorm(size, 300, 80), 1), u = round(rnorm(size), 3),
  g = sample(c("east", "north", "west"), size, TRUE, c(0.5, 0.3, 0.2)), site = sprintf("s%02d", sample(14, size, TRUE)),
  w = round(runif(size, 0.4, 3), 3), hours = round(runif(size, 2, 30), 1), n = sample(3:15, size, TRUE)
)
shift <- rnorm(14)[factor(d$site)] + c(0, 1.2, -0.7)[factor(d$g)]
d$y <- round(2 + 0.8 * d$x + 0.01 * d$z + shift + rt(size, 2) * d$x / 4, 4)
d$count <- rpois(size, d$hours * exp(-2.5 + 0.2 * d$x + 0.2 * shift))
d$hits <- rbinom(size, d$n, plogis(-2 + 0.35 * d$x + 0.3 * shift))
d$won <- rbinom(size, 1, plogis(-3 + 0.4 * d$x + 0.004 * d$z + 0.5 * shift))
scores <- cbind(0, -2 + 0.4 * d$x + 0.3 * shift, -3 + 0.01 * d$z) - log(rexp(3 * size))
d$mode <- c("bus", "car", "train")[max.col(scores, "first")]
write.csv(d, "visits.csv", row.names = FALSE, quote = FALSE)

strict <- glm.control(epsilon = 1e-14, maxit = 200)
glmnet::glmnet.control(fdev = 0, epsnr = 1e-13, mxitnr = 200)
expected <- list()
hold <- function(options, ...) expected[[paste(options, collapse = " ")]] <<- lapply(list(...), unname)

hold_losses <- function(options, formula, row_weights) {
  environment(formula) <- environment()
  for (tau in c(0.5, 0.1, 0.93)) {
    m <- rq(formula, tau, d, weights = row_weights)
    r <- resid(m)
    cost <- weighted.mean(if (tau == 0.5) abs(r) else r * (tau - (r < 0)), row_weights)
    table <- coef(summary(m, se = "ker"))
    hold(c(options, if (tau == 0.5) "--loss absolute" else paste("--quantile", tau)),
      estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], cost = cost)
  }
  table <- coef(summary(MASS::rlm(formula, d, weights = row_weights, acc = 1e-14, maxit = 1000)))
  hold(c(options, "--loss huber"), estimate = table[, 1], std_error = table[, 2])
}

hold_tests <- function(options, m, is_linear) {
  clustered <- sandwich::vcovCL(m, cluster = d$site, type = "HC1")
  errors <- sqrt(diag(clustered))
  hold(c(options, "--cluster site"), std_error = errors, p_value = 2 * pt(-abs(coef(m) / errors), 13))
  hold_table <- function(flags, table, statistic) {
    table <- table[rownames(table) != "Residuals", ]
    hold(c(options, flags), anova_df = table$Df, anova_statistic = table[[statistic]], anova_p_value = table[[ncol(table)]])
  }
  hold_table("--anova", car::Anova(m), if (is_linear) "F value" else "LR Chisq")
  if (is_linear) {
    hold_table("--anova --robust", car::Anova(m, white.adjust = "hc3"), "F")
    hold_table("--anova --cluster site", suppressMessages(car::Anova(m, vcov. = clustered, error.df = 13)), "F")
  }
}

hold_glm <- function(options, formula, family, row_weights) {
  environment(formula) <- environment()
  m <- suppressWarnings(glm(formula, family, d, weights = row_weights, control = strict))
  table <- coef(summary(m))
  hold(options, estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], deviance = deviance(m))
  hold(c(options, "--robust"), std_error = sqrt(diag(sandwich::vcovHC(m, "HC3"))))
  suppressWarnings(hold_tests(options, m, FALSE))
}

hold_multinomial <- function(options, formula, row_weights) {
  environment(formula) <- environment()
  m <- nnet::multinom(formula, d, weights = row_weights, Hess = TRUE, reltol = 1e-16, abstol = 0, maxit = 5000, trace = FALSE)
  hold(options, estimate = c(t(coef(m))), std_error = sqrt(diag(solve(m$Hessian))), deviance = deviance(m))
}

hold_lasso <- function(options, formula, family, row_weights, l1, offset = NULL) {
  x <- model.matrix(formula, d)[, -1]
  y <- model.response(model.frame(formula, d))
  # glmnet standardises a gaussian y, which divides its ridge penalty by y's SD.
  y_sd <- if (family == "gaussian") sqrt(weighted.mean((y - weighted.mean(y, row_weights))^2, row_weights)) else 1
  for (l2 in c(0, 25)) for (standardize in c(FALSE, TRUE)) {
    total <- l1 + l2 * y_sd
    m <- glmnet::glmnet(x, y, family, row_weights, offset, alpha = l1 / total, lambda = total / sum(row_weights),
      standardize = standardize, thresh = 1e-24, maxit = 1e7)
    hold(c(options, "--l1", l1, if (l2) paste("--l2", l2), if (standardize) "--standardize"), estimate = coef(m)[, 1])
  }
}

for (terms in c("x+z+u", "x+g+x:g")) for (is_weighted in c(FALSE, TRUE)) {
  row_weights <- if (is_weighted) d$w else rep(1, size)
  call <- function(...) c(..., "-x", terms, if (is_weighted) "--weights w")
  of <- function(target, more = "") as.formula(paste(target, "~", terms, more), globalenv())
  poisson_call <- call("-y count --family poisson --offset log(hours)")
  hold_losses(call("-y y"), of("y"), row_weights)
  hold_tests(call("-y y"), lm(of("y"), d, weights = row_weights), TRUE)
  hold_glm(poisson_call, of("count", "+ offset(log(hours))"), poisson, row_weights)
  hold_glm(call("-y hits --family binomial --trials n"), of("cbind(hits, n - hits)"), binomial, row_weights)
  hold_glm(call("-y mode --family logistic --positive car"), of("I(mode == 'car')"), binomial, row_weights)
  hold_multinomial(call("-y mode --family multinomial"), of("mode"), row_weights)
  hold_lasso(call("-y y"), of("y"), "gaussian", row_weights, 60)
  hold_lasso(call("-y won --family logistic"), of("won"), "binomial", row_weights, 6)
  hold_lasso(poisson_call, of("count"), "poisson", row_weights, 30, log(d$hours))
}
lines <- sapply(expected, function(values) jsonlite::toJSON(values, digits = I(13)))
writeLines(c("{", paste0('"', names(expected), '": ', lines, collapse = ",\n"), "}"), "families.json")
