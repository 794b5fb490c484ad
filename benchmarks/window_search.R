# The peer of `analyse`: the standard analysis, the soft window's search and the windowed analysis, with nlme.
#
# Rscript window_search.R MICE.csv RESULTS.csv
# MICE.csv has the columns analysis, day, mutant, male and y.

library(nlme)

FLOOR <- 10 * sqrt(.Machine$double.eps)

window_weights <- function(day, peaks, l, k) {
  outside <- 1
  for (peak in peaks) {
    curve <- plogis(k * (day - peak + l)) * plogis(k * (day - peak - l), lower.tail = FALSE)
    outside <- outside * (1 - curve / max(curve))
  }
  w <- 1 - outside
  if (diff(range(w)) > FLOOR / 10) (w - min(w)) / diff(range(w)) else w
}

fixed_effects <- function(mice) if (mice$sexes[1] == 2) y ~ mutant * male else y ~ mutant

fit_weighted <- function(mice, w) {
  mice$variance <- 1 / w
  tryCatch(
    lme(fixed_effects(mice), random = ~ 1 | day, weights = varFixed(~variance), data = mice),
    error = function(e) NULL
  )
}

fit_candidate <- function(mice, peaks, l, k) {
  w <- window_weights(mice$day, peaks, l, k)
  kept <- w >= FLOOR & mice$day_mates > 1
  fit <- fit_weighted(mice[kept, ], w[kept])
  if (!is.null(fit)) list(l = l, k = k, n = sum(kept), fitted = fitted(fit), residuals = resid(fit))
}

score <- function(this, following) {
  p <- sapply(c("fitted", "residuals"), function(part) {
    c(var.test(this[[part]], following[[part]])$p.value, t.test(this[[part]], following[[part]])$p.value)
  })
  prod(1 + p) - 1
}

winner <- function(candidates, fewest_mice) {
  candidates <- Filter(Negate(is.null), candidates)
  able <- Filter(function(i) candidates[[i]]$n >= fewest_mice, seq_len(max(length(candidates) - 1, 0)))
  scores <- sapply(able, function(i) score(candidates[[i]], candidates[[i + 1]]))
  if (length(able)) candidates[[able[which.min(scores)]]]
}

geometric <- function(from, to, count) exp(seq(log(from), log(to), length.out = count))

fit_model <- function(mice, model, method) {
  tryCatch(
    if (model$day) {
      lme(model$fixed, mice, ~ 1 | day, weights = model$weights, method = method)
    } else {
      gls(model$fixed, mice, weights = model$weights, method = method)
    },
    error = function(e) NULL
  )
}

aicc <- function(mice, model) {
  fit <- fit_model(mice, model, "ML")
  if (is.null(fit)) return(Inf)
  count <- attr(logLik(fit), "df")
  AIC(fit) + 2 * count * (count + 1) / (nrow(mice) - count - 1)
}

# Simplify by AICc, then refit by REML, also by sex.
select_and_fit <- function(mice, weights) {
  model <- list(fixed = fixed_effects(mice), weights = weights, day = TRUE)
  least <- aicc(mice, model)
  keeps <- function(...) {
    simpler <- modifyList(model, list(...))
    value <- aicc(mice, simpler)
    if (value <= least) {
      model <<- simpler
      least <<- value
    }
    value <= least
  }
  if (mice$sexes[1] == 2 && keeps(fixed = y ~ mutant + male)) keeps(fixed = y ~ mutant)
  if (inherits(weights, "varIdent")) keeps(weights = NULL)
  keeps(day = FALSE)
  fit <- fit_model(mice, model, "REML")
  if (mice$sexes[1] == 2) fit_model(mice, modifyList(model, list(fixed = y ~ male + factor(male):mutant)), "REML")
  if (is.null(fit)) return(c(estimate = NA, se = NA, df = NA))
  genotype <- summary(fit)$tTable["mutant", ]
  df <- if (model$day) genotype[["DF"]] else fit$dims$N - fit$dims$p
  c(estimate = genotype[["Value"]], se = genotype[["Std.Error"]], df = df)
}

analyse <- function(mice) {
  mice$sexes <- length(unique(mice$male))
  mice$day_mates <- ave(mice$day, mice$day, FUN = length)
  standard <- select_and_fit(mice, varIdent(form = ~ 1 | mutant))

  peaks <- unique(mice$day[mice$mutant == 1])
  n <- nrow(mice)
  mutants <- sum(mice$mutant)
  per_peak <- if (length(peaks) > 1) 35 * mice$sexes[1] else max(pi * sqrt(n), 35)
  fewest_mice <- min(ceiling(min(n, max(mutants, length(peaks) * per_peak))) + mutants, n)
  widest <- max(max(peaks) - min(mice$day), max(mice$day) - min(peaks), 1)
  widths <- unique(round(geometric(1, widest, min(500, diff(range(mice$day))))))

  best <- winner(lapply(widths, function(l) fit_candidate(mice, peaks, l, 10)), fewest_mice)
  l <- if (is.null(best)) widest else best$l
  best <- winner(lapply(geometric(10, 0.5, 50), function(k) fit_candidate(mice, peaks, l, k)), 0)
  k <- if (is.null(best)) 10 else best$k

  w <- window_weights(mice$day, peaks, l, k)
  mice$variance <- 1 / w
  windowed <- select_and_fit(mice[w > FLOOR, ], varFixed(~variance))
  figures <- c(standard = standard, windowed = windowed)
  names(figures) <- sub(".", "_", names(figures), fixed = TRUE)
  data.frame(analysis = mice$analysis[1], l = l, k = k, as.list(figures))
}

paths <- commandArgs(trailingOnly = TRUE)
mice <- read.csv(paths[1])
results <- lapply(split(mice, mice$analysis), function(one) {
  seconds <- system.time(result <- analyse(one))
  cbind(result, cpu_seconds = seconds[["user.self"]] + seconds[["sys.self"]])
})
write.csv(do.call(rbind, results), paths[2], row.names = FALSE)
