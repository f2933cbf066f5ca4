# Makes up panel.csv, and writes effects.json: what fixest gives for models of it with absorbed effects.
# Needs fixest and jsonlite. Run it in this folder: Rscript effects.R
# The panel is unbalanced, has singletons that leave others alone, and falls into two sets that share no year.
library(fixest)
set.seed(11)
d <- expand.grid(year = 2001:2008, firm = 1:24)
d <- d[runif(nrow(d)) < 0.75, ]
d$year[d$firm > 18] <- d$year[d$firm > 18] + 20
d <- rbind(d, data.frame(year = c(2001, 1990, 2002), firm = c(25, 26, 26)))
n <- nrow(d)
d$state <- paste0("s", (d$firm - 1) %/% 2)
d$shift <- sample(letters[1:11], n, TRUE)
d$kind <- sample(c("p", "q", "r"), n, TRUE)
d$w <- round(runif(n, 0.5, 3), 2)
d$a <- round(rnorm(n) + sin(d$firm), 3)
d$b <- round(rnorm(n) + d$year / 10, 3)
d$y <- round(d$a - d$b / 2 + cos(d$firm) * 5 + d$year %% 3 + rnorm(n), 3)
write.csv(d, "panel.csv", row.names = FALSE, quote = FALSE)

errors <- list("--se classical" = "iid", "--se hc1" = "hetero", "--cluster firm" = ~firm, "--cluster state" = ~state,
               "--cluster shift" = ~shift, "--cluster firm,shift" = ~firm + shift)
cases <- list()
for (formula in c("y ~ a + b | firm", "y ~ a + b | firm + year", "y ~ a * kind | year + shift + firm"))
  for (weighted in c(FALSE, TRUE))
    for (option in names(errors)) {
      model <- feols(as.formula(formula), d, weights = if (weighted) ~w, vcov = errors[[option]], fixef.tol = 1e-11, notes = FALSE)
      table <- coeftable(model)
      cases[[length(cases) + 1]] <- list(
        formula = formula, options = paste(option, if (weighted) "--weights w"), rows = nobs(model),
        estimate = unname(table[, 1]), std_error = unname(table[, 2]), p_value = unname(table[, 4]),
        r_squared = unname(r2(model, "r2")), adj_r_squared = unname(r2(model, "ar2")), within_r_squared = unname(r2(model, "wr2"))
      )
    }
writeLines(c("[", paste(sapply(cases, jsonlite::toJSON, digits = 12, auto_unbox = TRUE), collapse = ",\n"), "]"), "effects.json")
