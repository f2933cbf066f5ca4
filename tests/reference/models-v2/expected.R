# Makes up rows.csv and writes expected.json: for each kind of model, what R predicts for three of its rows.
# Needs MASS, quantreg, nnet, glmnet and jsonlite. Run it in this folder: Rscript expected.R
# Each NAME.json beside it was saved by fitcli 0.2.0, with the options listed here, and must never be written again.
set.seed(4)
n <- 60
d <- data.frame(
  x = round(runif(n, 1, 9), 2), g = sample(c("a", "b", "c"), n, TRUE), exposure = round(runif(n, 1, 5), 1),
  n = sample(8:20, n, TRUE), sd = round(runif(n, .2, .8), 2)
)
d$day <- format(as.Date("2026-01-01") + 0:(n-1))
d$y <- round(2 + 1.5 * d$x + (d$g == "b") * 2 + rt(n, 3) * .7, 3)
d$decay <- round(3 + 10 * exp(-d$x / 2.5) + rnorm(n, 0, .2), 3)
d$events <- rpois(n, d$exposure * exp(.1 + .2 * d$x))
d$hits <- rbinom(n, d$n, plogis(-2 + .4 * d$x))
d$kind <- as.character(cut(d$x + rnorm(n, 0, 1.8), c(-Inf, 3.5, 6.5, Inf), c("low", "mid", "top")))
d$lap <- sprintf("0:01:%06.3f", 10 + 2 * d$x + rnorm(n))
write.csv(d, "rows.csv", row.names = FALSE, quote = FALSE)

shown <- c(1, 5, 11)  # a row of each group
new <- d[shown, ]
strict <- glm.control(epsilon = 1e-14, maxit = 100)
band <- function(fit, reach, back = identity) list(prediction = back(fit), low = back(fit - reach), high = back(fit + reach))
delta <- function(slopes, covariance) rowSums((slopes %*% covariance) * slopes)
of_lm <- function(model, back = identity, ...) {
  found <- predict(model, new, interval = "prediction", ...)
  band(found[, 1], found[, 3] - found[, 1], back)
}
of_glm <- function(model) {
  found <- predict(model, new, se.fit = TRUE)
  band(found$fit, qnorm(0.975) * found$se.fit, model$family$linkinv)
}
case <- function(options, interval, found, observed) {
  list(options = options, interval = interval, columns = c(found, list(residual = observed - found$prediction)))
}
line <- cbind(1, new$x)
cases <- list()

curve <- nls(decay ~ a * exp(-x / tau) + c, d, list(a = 10, tau = 2, c = 3), control = nls.control(tol = 1e-8))
at <- eval(deriv(~ a * exp(-x / tau) + c, c("a", "tau", "c")), c(as.list(coef(curve)), list(x = new$x)))
reach <- qt(0.975, n - 3) * sqrt(delta(attr(at, "gradient"), vcov(curve)) + sigma(curve)^2)
cases$curve <- case("-y decay --curve a*exp(-x/tau)+c", "prediction", band(c(at), reach), new$decay)

huber <- MASS::rlm(y ~ x, d, acc = 1e-13, maxit = 500)
reach <- qt(0.975, n - 2) * sqrt(delta(line, vcov(huber)))
cases$huber <- case("-y y -x x --loss huber", "confidence", band(c(line %*% coef(huber)), reach), new$y)

upper <- quantreg::rq(y ~ x, 0.8, d)
reach <- qt(0.975, n - 2) * sqrt(delta(line, summary(upper, se = "ker", covariance = TRUE)$cov))
cases$quantile <- case("-y y -x x --quantile 0.8", "confidence", band(c(line %*% coef(upper)), reach), new$y)

found <- of_glm(glm(events ~ x + offset(log(exposure)), poisson, d, control = strict))
cases$poisson <- case("-y events -x x --family poisson --offset log(exposure)", "confidence", found, new$events)
found <- of_glm(glm(cbind(hits, n - hits) ~ x, binomial, d, control = strict))
cases$trials <- case("-y hits -x x --family logistic --trials n", "confidence", found, new$hits / new$n)
found <- of_glm(glm(kind == "top" ~ x, binomial, d, control = strict))
cases$rest <- case("-y kind -x x --family logistic --positive top", "confidence", found, new$kind == "top")
cases$rest$columns$class <- ifelse(found$prediction > 0.5, "top", "not top")

many <- nnet::multinom(kind ~ x, d, reltol = 1e-16, maxit = 1000, Hess = TRUE, trace = FALSE)
shares <- predict(many, new, "probs")
best <- cbind(1:3, max.col(shares))
log_odds <- function(theta) {
  sizes <- exp(cbind(0, line %*% matrix(theta, 2)))
  qlogis((sizes / rowSums(sizes))[best])
}
theta <- c(t(coef(many)))
slopes <- sapply(1:4, function(j) (log_odds(theta + 1e-5 * (1:4 == j)) - log_odds(theta - 1e-5 * (1:4 == j))) / 2e-5)
found <- band(log_odds(theta), qnorm(0.975) * sqrt(delta(slopes, vcov(many))), plogis)
own <- shares[cbind(1:3, match(new$kind, colnames(shares)))]
cases$multinomial <- list(options = "-y kind -x x --family multinomial", interval = "confidence", columns = c(
  found, list(class = colnames(shares)[best[, 2]], residual = 1 - own, p_low = shares[, 1], p_mid = shares[, 2], p_top = shares[, 3])
))

columns <- cbind(d$x, d$sd, d$exposure)
lasso <- glmnet::glmnet(columns, d$y, lambda = 9 / n, standardize = FALSE, thresh = 1e-20)
cases$lasso <- case("-y y -x x+sd+exposure --l1 9", NA, list(prediction = c(predict(lasso, columns[shown, ]))), new$y)

d$row <- 1:n
d$weekday <- weekdays(as.Date(d$day))
d$seconds <- 60 + as.numeric(substring(d$lap, 6))
new <- d[shown, ]
cases$calendar <- case("-y y -x x+weekday(day)", "prediction", of_lm(lm(y ~ x + weekday, d)), new$y)
cases$row <- case("-y y -x x+row", "prediction", of_lm(lm(y ~ x + row, d)), new$y)
cases$expression <- case("-y log(y+1) -x x", "prediction", of_lm(lm(log(y + 1) ~ x, d), expm1), new$y)
cases$duration <- case("-y lap -x x", "prediction", of_lm(lm(seconds ~ x, d)), new$seconds)
each <- sapply(1:3, function(row) {
  predict(lm(y ~ x, d[d$g == new$g[row], ], weights = exposure), new[row, ], interval = "prediction", weights = new$exposure[row])
})
found <- band(each[1, ], each[3, ] - each[1, ])
cases$groups <- case("-y y -x x --weights exposure --by g", "prediction", found, new$y)

jsonlite::write_json(cases, "expected.json", auto_unbox = TRUE, digits = NA, pretty = TRUE)
