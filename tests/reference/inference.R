# Writes inference.json: errors, derived quantities and tests on visits.csv, each under the options that should give it.
# Needs car, fixest, jsonlite and sandwich. Run it in this folder: Rscript inference.R
library(sandwich)
d <- read.csv("visits.csv")
strict <- glm.control(epsilon = 1e-15, maxit = 200)
refit <- function(m) suppressWarnings(update(m, start = coef(m))) # glm's errors come from its last iterate but one
line <- lm(y ~ x + u + g, d)
weighted <- lm(y ~ x + u, d, weights = w)
parabola <- lm(y ~ x + I(x^2), d)
counts <- refit(glm(count ~ x + g, poisson, d, offset = log(hours), control = strict))
wins <- refit(glm(won ~ x + u, binomial, d, control = strict))
power <- nls(y ~ a + b * x^c, d, start = c(a = 2, b = 1, c = 1), control = list(tol = 1e-8, nDcentral = TRUE))

delta <- function(m, expression, v = vcov(m), df = df.residual(m)) {
  found <- car::deltaMethod(setNames(coef(m), paste0("p", seq_along(coef(m)))), expression, vcov. = v)
  reach <- qt(0.975, df) * found$SE
  c(found$Estimate, found$SE, found$Estimate - reach, found$Estimate + reach)
}
derived <- list(
  "-f 'y ~ x + u + g' --derive 'gap = g[west] - g[north]'" = delta(line, "p5 - p4"),
  "-f 'y ~ x + u + g' --derive 'ratio = theta1/U' --robust" = delta(line, "p2/p3", vcovHC(line)),
  "-f 'y ~ poly(x,2)' --derive 'peak = -x/(2*x^2)'" = delta(parabola, "-p2/(2*p3)"),
  "-f 'y ~ log(x)' --derive 'exp(log( x )) + log(θ1)'" = delta(lm(y ~ log(x), d), "exp(p2) + log(p2)"),
  "-f 'y ~ x*g' --derive 'slope = x + x:g[west]'" = delta(lm(y ~ x * g, d), "p2 + p6"),
  "-f 'won ~ x + u' --family logistic --derive 'half = -intercept/x'" = delta(wins, "-p1/p2", df = Inf),
  "-y y --curve 'a + b*x^c' --derive 'at2 = a + b*2^c'" = delta(power, "p1 + p2*2^p3"),
  "-y y --curve 'a + b*x^c' --hold c=2 --derive 'at2 = a + b*2^c'" = delta(lm(y ~ I(x^2), d), "p1 + 4*p2")
)

wald <- function(m, hypothesis, test = "F", ...) {
  found <- car::linearHypothesis(m, hypothesis, test = test, ...)[2, ]
  c(found$Df, found[[test]], found[[length(found)]])
}
ratio <- delta(line, "p2/p3 + 1")
tests <- list(
  "-f 'y ~ x + u + g' --test 'x = 1, x + u = 0'" = wald(line, c("x = 1", "x + u = 0")),
  "-f 'y ~ x + u + g' --test g --robust" = wald(line, c("gnorth", "gwest"), vcov. = vcovHC(line)),
  "-f 'y ~ x + u + g' --test 'g[north] = u = g[west]'" = wald(line, c("gnorth = gwest", "u = gwest")),
  "-f 'y ~ x + u + g' --derive r=x/u --test 'r = -1'" =
    c(1, (ratio[1] / ratio[2])^2, 2 * pt(-abs(ratio[1] / ratio[2]), df.residual(line))),
  "-f 'count ~ x + g' --family poisson --offset log(hours) --test 'g, x = 0.1'" =
    wald(counts, c("gnorth", "gwest", "x = 0.1"), "Chisq"),
  "-y y --curve 'a + b*x^c' --test 'c = 1'" = wald(power, "c = 1")
)

se <- function(v) unname(sqrt(diag(v)))
newey_west <- function(m, lag, ...) se(NeweyWest(m, lag, prewhite = FALSE, adjust = TRUE, ...))
sampled <- suppressWarnings(refit(glm(won ~ x + u, binomial, d, weights = w, control = strict)))
whole <- refit(glm(count ~ x, poisson, d, weights = n, control = strict))
written_out <- d[rep(seq_len(nrow(d)), d$n), ]
errors <- list(
  "-f 'y ~ x + g' --frequency n" = se(vcov(lm(y ~ x + g, written_out))),
  "-f 'y ~ x + g' --frequency n --robust" = se(vcovHC(lm(y ~ x + g, written_out))),
  "-f 'y ~ x + g' --frequency n --cluster site" = se(vcovCL(lm(y ~ x + g, written_out), written_out$site, "HC1")),
  "-f 'y ~ x*g' --cluster site,n" = se(vcov(fixest::feols(y ~ x * g, d, cluster = ~ site + n))),
  "-f 'y ~ x + u + g' --se hc1" = se(vcovHC(line, "HC1")),
  "-f 'y ~ x + u + g' --se hc3" = se(vcovHC(line)),
  "-f 'y ~ x + u + g' --se classical" = se(vcov(line)),
  "-f 'y ~ x + u + g' --se hac" = newey_west(line, floor(4 * (nrow(d) / 100)^(2 / 9))),
  "-f 'y ~ x + u + g' --se hac:0" = se(vcovHC(line, "HC1")),
  "-f 'y ~ x + u + g' --se hac:30" = newey_west(line, 30),
  "-f 'y ~ x + u' --weights w --se hc1" = se(vcovHC(weighted, "HC1")),
  "-f 'y ~ x + u' --weights w --se hac:3" = newey_west(weighted, 3),
  "-f 'y ~ x + u' --cluster site,n" = se(vcov(fixest::feols(y ~ x + u, d, cluster = ~ site + n))),
  "-f 'y ~ x + u' --weights w --cluster site,n" =
    se(vcov(fixest::feols(y ~ x + u, d, weights = ~w, cluster = ~ site + n))),
  "-f 'count ~ x + g' --family poisson --offset log(hours) --se hc1" = se(vcovHC(counts, "HC1")),
  "-f 'count ~ x + g' --family poisson --offset log(hours) --se hac:2" = newey_west(counts, 2),
  "-f 'won ~ x + u' --family logistic --cluster site,n" =
    se(vcov(fixest::feglm(won ~ x + u, d, binomial, cluster = ~ site + n, glm.tol = 1e-12))),
  "-f 'won ~ x + u' --family logistic --weights w" = se(vcovHC(sampled)),
  "-f 'won ~ x + u' --family logistic --weights w --se classical" = se(vcov(sampled)),
  "-f 'count ~ x' --family poisson --weights n" = se(vcov(whole)),
  "-f 'count ~ x' --family poisson --weights n --robust" = se(vcovHC(whole)),
  "-y y --curve 'a + b*x^c' --se hc1" = se(sandwich(power, adjust = TRUE)),
  "-y y --curve 'a + b*x^c' --se hac:4" = newey_west(power, 4)
)
# The winners in the east are left out, so that the group of winners lacks the baseline.
without_baseline <- unname(coef(lm(y ~ x * g, d, subset = won == 1 & g != "east")))
by_x <- d[order(d$x), ]
correlation <- acf(residuals(lm(I(y + x) ~ u, by_x)), 1, plot = FALSE)$acf[2]
jsonlite::write_json(
  list(derived = derived, tests = tests, errors = errors, without_baseline = without_baseline, correlation = correlation),
  "inference.json", digits = NA, pretty = TRUE
)
