"""The calibrated analysis of one line, from docs/calibration.md, in plain NumPy with dense matrices.

It takes a series of one segment, with any blocks among its covariates.
Only the constants are shared with the product.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from kompute_dask.stats.calibrated.constants import Constants

K = Constants()


def indicators(labels):
    return (labels[:, None] == np.unique(labels)).astype(float)


class Sample:
    """Step 2. Controls first."""

    def __init__(self, controls, mutants, is_dated):
        controls = controls.take(np.isin(controls.sex, mutants.sex))
        distance = np.abs(controls.day[:, None] - mutants.day).min(axis=1) * is_dated
        reach = max(
            np.sort(distance[controls.sex == sex])[: int(K.nearest_controls)][-1] for sex in set(mutants.sex)
        )
        day, self.sex, self.y, weight, colony, litter, others, cage, _ = map(
            np.concatenate, zip(controls.take(distance <= reach), mutants, strict=True)
        )
        self.mutant = np.arange(len(day)) >= len(day) - len(mutants.day)
        self.control, self.time, self.day = ~self.mutant, day * is_dated, indicators(day)
        self.covariates = np.column_stack([others] if np.isnan(weight).all() else [weight, others])

        self.has_weight, self.factors = not np.isnan(weight).all(), []
        for label in (label for label in (litter, cage) if (label >= 0).any()):
            named = np.unique(label[label >= 0])
            followed = named if len(named) <= 32 else np.intersect1d(named, label[self.mutant])
            self.factors.append((label[:, None] == followed).astype(float))
        self.followed = np.hstack([np.zeros((len(day), 0)), *self.factors])
        is_followed, litter = self.followed.any(axis=1), np.where(litter >= 0, litter, cage)
        self.is_known = ((litter >= 0) | (colony >= 0)) & ~is_followed
        kin = np.column_stack([day, self.mutant, litter, np.where(litter >= 0, 0, colony)])
        self.litter_day = np.unique(kin, axis=0, return_inverse=True)[1]
        self.group = indicators(2 * self.litter_day + self.sex)
        most = np.where(self.mutant, K.mutant_group, K.control_group)
        share = np.where(self.is_known, 1, np.minimum(most / (self.group @ self.group.sum(axis=0)), 1))
        self.share = share * ~is_followed

    def near(self):
        """The weight of each day on each other."""
        times = self.time @ self.day / self.day.sum(axis=0)
        return np.exp(-np.abs(times[:, None] - times) / K.local_days)


def filled_covariates(s):
    """Centred on the controls of each sex. Also which were filled in, and their variance within genotype."""
    x, missing = s.covariates.copy(), np.isnan(s.covariates)
    for sex in set(s.sex):
        x[s.sex == sex] -= np.nanmean(x[(s.sex == sex) & s.control], axis=0)
    excess = s.mutant[:, None] * np.nanmean(x[s.mutant], axis=0)
    return np.where(missing, excess, x), missing[s.mutant], np.nanmean((x - excess) ** 2, axis=0)


def first_fit(s, covariates):
    """Step 3. Gives residuals, baseline by mouse, each mouse's line's shift and scale, and the slopes."""
    cells = indicators(2 * s.mutant + s.sex)
    design = np.column_stack([cells, covariates])
    beta = np.append([np.median(s.y[cell > 0]) for cell in cells.T], np.zeros(covariates.shape[1]))
    e = s.y - design @ beta
    scale = np.full(len(e), np.quantile(np.abs(e), 0.8) / 1.28 or np.abs(e).mean())
    is_too_tied = np.mean(e[s.control] == 0) >= 1 - 0.7785 / 1.5**2

    def rescaled():
        if is_too_tied:
            return scale
        squares = np.minimum(np.abs(e), 1.5 * scale) ** 2
        pooled = squares.sum() / (len(e) - 4 - covariates.shape[1]) / 0.7785
        if len(set(s.sex)) == 1:
            return np.full(len(e), np.sqrt(pooled))
        counts = np.bincount(s.sex)
        gap = np.diff(0.5 * np.log(np.bincount(s.sex, squares) / counts))[0]
        relative = np.exp(2 * s.sex * gap**3 / (gap**2 + K.sex_scale_shrinkage * np.sum(0.5 / counts)))
        return np.sqrt(pooled * relative / relative.mean())

    def step():
        root = 1 / np.sqrt(scale * np.maximum(1.5 * scale, np.abs(e)))
        return np.linalg.lstsq(design * root[:, None], e * root)[0]

    for _ in range(2):
        scale = rescaled()
        change = step()
        beta, e = beta + change, e - design @ change
    counts, sums = s.control @ s.day, (s.control * np.clip(e / scale, -1.5, 1.5)) @ s.day
    baseline = s.day @ (s.near() @ (sums / (counts + 2)) / (s.near() @ (counts / (counts + 2)) + 1e-3))
    e = e - baseline * scale
    change = step()
    beta, e, before = beta + change, e - design @ change, scale
    scale = rescaled()
    baseline *= np.exp(np.mean([np.log(before / scale)[s.sex == sex][0] for sex in set(s.sex)]))
    level = cells @ beta[: cells.shape[1]]
    shift = level - np.array([level[s.control & (s.sex == sex)][0] for sex in s.sex])
    return e / scale, baseline, shift, scale, beta[cells.shape[1] :]


def score_curve(residuals):
    """Step 4. Gives g and its mean slope."""
    grid = np.linspace(-1, 1, 65)
    nodes = 2 * grid / np.maximum(1 - np.abs(grid), 1 / 128)

    def squashed(r):
        return r / (2 + np.abs(r))

    counts = np.maximum(1 - 32 * np.abs(squashed(residuals)[:, None] - grid), 0).sum(axis=0)
    size = np.abs(nodes)
    prior = stats.norm.cdf(
        np.sign(nodes) * np.where(size < 2, size, np.sqrt(4 + 8 * np.log(np.maximum(size / 2, 1))))
    )
    z = stats.norm.ppf(
        (np.cumsum(counts) - counts / 2 + K.prior_controls * prior) / (len(residuals) + K.prior_controls)
    )
    curve = np.sign(z) * np.minimum(np.abs(z), K.knee + K.beyond_knee * (np.abs(z) - K.knee))
    for side in (-1, 1):
        for node in range(32 + side, 32 + 33 * side, side):
            steepest = side * curve[node - side] + K.steepest * abs(nodes[node] - nodes[node - side])
            curve[node] = side * min(side * curve[node], steepest)
    slope = counts[1:-1] @ ((curve[2:] - curve[:-2]) / (nodes[2:] - nodes[:-2])) / len(residuals)
    return lambda r: np.interp(squashed(r), grid, curve), slope


def projection(columns):
    return columns @ np.linalg.pinv(columns)


def group_variance(s, u):
    """Step 5: λ and the variance of its logarithm."""
    rows = s.control & s.is_known
    estimate = df = error = 0
    if rows.any():
        litters, groups = indicators(s.litter_day[rows]), s.group[rows]
        between = projection(litters) - projection(s.day[rows])
        within = np.eye(rows.sum()) - projection(groups)
        likeness = K.sibling_share * litters @ litters.T + (1 - K.sibling_share) * groups @ groups.T
        between_df, within_df = round(np.trace(between)), round(np.trace(within))
        if between_df and within_df:
            ratio = (u[rows] @ between @ u[rows]) / (u[rows] @ within @ u[rows] / within_df)
            estimate = max((ratio - between_df) / np.sum(between * likeness), 0)
            df = 1 / (1 / between_df + 1 / within_df)
            error = (estimate + 1 / 3.5) * np.sqrt(2 / df)
    pooled = (df * estimate + K.group_df * K.group_variance) / (df + K.group_df)
    return max(pooled, estimate - K.most_shrinkage * error), 0.25 / (1 + df / 20) ** 2


def unshared_variance(s, u):
    rows = s.control & s.is_known
    groups, litters = projection(s.group[rows]), projection(indicators(s.litter_day[rows]))
    pairs, estimate = round(np.trace(groups - litters)), 0
    if pairs:
        within = np.eye(s.control.sum()) - projection(s.group[s.control])
        ratio = (
            u[rows] @ (groups - litters) @ u[rows] * np.trace(within) / (u[s.control] @ within @ u[s.control])
        )
        estimate = max((ratio - pairs) / np.sum((groups - litters) * (s.group[rows] @ s.group[rows].T)), 0)
    return (pairs * estimate + K.sibling_pairs * K.group_variance) / (pairs + K.sibling_pairs)


def reml_deviance(v, x, y):
    solved = np.linalg.solve(v, np.column_stack([x, y]))
    products = np.column_stack([x, y]).T @ solved
    determinant = np.linalg.slogdet(products[:-1, :-1])[1]
    log_squares = np.linalg.slogdet(products)[1] - determinant
    return np.linalg.slogdet(v)[1] + determinant + (len(y) - x.shape[1]) * log_squares


def posterior_moments(points, deviances):
    chance = np.exp(-0.5 * (deviances - deviances.min()))
    return np.average(points, 0, chance), np.cov(points.T, aweights=chance, ddof=0)


@dataclass
class Stratum:
    t: float
    df: float
    own_t: float
    own_df: float
    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    folds: tuple = ()

    @property
    def p(self):
        return 2 * stats.t.sf(abs(self.t), self.df)


def analyse(controls, mutants, is_dated=True):
    """The strata `both` and, with two sexes, `female`, `male` and `interaction`."""
    s = Sample(controls, mutants, is_dated)
    c, m = s.control, s.mutant
    covariates, is_filled, covariate_spread = filled_covariates(s)
    r, baseline, shift, scale, slopes = first_fit(s, covariates)
    g, slope = score_curve(r[c])
    u = g(r) + slope * baseline

    # Step 5.
    group, var_log_lambda = group_variance(s, u)
    same_group, same_day = s.group @ s.group.T * s.share, s.day @ s.day.T
    walk = np.minimum.outer(s.time, s.time) - s.time.min()
    base, of_controls = np.eye(len(u)) + group * same_group, np.ix_(c, c)
    grid = np.array(
        [(a, b) for a in np.linspace(*np.log([0.02, 10]), 8) for b in np.linspace(*np.log([1e-4, 0.5]), 8)]
    )
    deviances = [
        reml_deviance((base + day * same_day + rate * walk)[of_controls], np.ones((c.sum(), 1)), u[c])
        for day, rate in np.exp(grid)
    ]
    prior = (((grid - np.log([0.25, 0.002])) / [1.5, 2.5]) ** 2).sum(axis=1)
    logs, log_covariance = posterior_moments(grid, np.array(deviances) + prior)
    day, rate = np.exp(logs)
    v = base + day * same_day + rate * walk

    # Step 6.
    has_both = len(set(s.sex)) == 2
    x = np.column_stack([np.ones(len(u)), covariates, *([s.sex, m * s.sex] if has_both else []), m])
    steps, usual = np.linspace(-3, 3, 9), K.named_litter * group / max(len(s.factors), 1)
    kappas, var_log_kappa, alike = [usual] * len(s.factors), 0, [own @ own.T for own in s.factors]
    for factor in range(len(s.factors)):
        others = sum(kappas[other] * alike[other] for other in range(len(alike)) if other != factor)
        deviances = [
            reml_deviance(v + others + usual * np.exp(1.2 * step) * alike[factor], x, u) + step**2
            for step in steps
        ]
        log_kappa, spread = posterior_moments(np.log(usual) + 1.2 * steps, np.array(deviances))
        kappas[factor], var_log_kappa = np.exp(log_kappa), max(var_log_kappa, spread)
    kappa = np.repeat(kappas, [own.shape[1] for own in s.factors])
    litter = kappa[0] if len(kappa) else group
    precision = np.linalg.inv(v + s.followed * kappa @ s.followed.T)
    weights = np.linalg.solve(x.T @ precision @ x, x.T @ precision)
    left, df = u - x @ weights @ u, len(u) - x.shape[1]
    deviations = g(r[c]) - g(r[c]).mean()
    variance = (left @ precision @ left + max(4 - deviations @ deviations, 0)) / df
    about_group = c * (u - projection(s.group) @ u)
    squares, group_df = about_group**2 @ s.day, (c * (1 - 1 / (s.group @ s.group.sum(axis=0)))) @ s.day
    if squares.sum() > 1e-9:
        near_squares = s.near() @ squares * group_df.sum() / squares.sum()
        variance *= (
            s.day[m] @ ((near_squares + K.local_variance_df) / (s.near() @ group_df + K.local_variance_df))
        ).mean()

    # Step 8: what the mutants' own spread is compared with.
    worth = c / (1 + group * s.share * (s.group @ s.group.sum(axis=0)))
    unseen = 1 / (1 + day * same_day[m] @ worth)
    day_effect = day * unseen * (same_day[m] @ (worth * g(r)))
    elsewhere = (m.sum() - (s.group @ s.group.sum(axis=0))[m]) / (m.sum() - 1)
    expected = variance * (1 + np.mean(elsewhere * (litter + unseen * day)))
    uncentred, sex = (r + shift / scale)[m], s.sex[m]
    siblings = np.equal.outer(s.litter_day, s.litter_day) & np.not_equal.outer(s.sex, s.sex) & np.outer(m, m)
    siblings = (
        siblings
        * np.sqrt(np.outer(s.share, s.share))
        * max(K.sibling_share * group, group - unshared_variance(s, u))
    )

    tied = np.mean([y == np.median(s.y[c & (s.sex == sex)]) for y, sex in zip(s.y[c], s.sex[c], strict=True)])

    def stratum(a, tested, about=0.0, has_estimate=True):
        """Steps 7 and 8."""
        groups, days, drift = (
            a @ (group * same_group + siblings) @ a,
            day * a @ same_day @ a,
            rate * a @ walk @ a,
        )
        by_litter, share = kappa * (a @ s.followed) ** 2, s.share @ s.group / s.group.sum(axis=0)
        litters, has_control = by_litter.sum(), s.followed[c].any(axis=0)
        of_mutants = (a * m) @ (np.eye(len(a)) + group * same_group + siblings) @ (
            a * m
        ) + by_litter @ ~has_control
        unmatched = a @ (m & ~s.followed[:, has_control].any(axis=1))
        total = a @ a + groups + litters + days + drift + max(K.colony * group * unmatched**2 - of_mutants, 0)
        unsure = (
            groups**2 * var_log_lambda
            + litters**2 * var_log_kappa
            + [days, drift] @ log_covariance @ [days, drift]
        )
        parts = [
            a**2,
            group * share**1.5 * (a @ s.group) ** 2,
            by_litter,
            day * (a @ s.day) ** 2,
        ]
        per_source = sum(part @ part for part in parts) / total**2
        tails = K.tail_penalty * max(per_source - 1 / K.enough_sources, 0)
        tails += K.tie_penalty * tied**2 * (parts[1] @ parts[1] + parts[3] @ parts[3]) / total**2
        inverse_df = min(1 / df + unsure / total**2 / 2 + tails, 0.5)
        own = a[m] * tested
        unknown = own**2 @ is_filled + (own @ is_filled) ** 2 / (~is_filled).sum(axis=0)
        first_scale = scale[m][np.lexsort((sex, s.litter_day[m]))[0]]
        null = variance * total + (slope / first_scale) ** 2 * slopes**2 @ (covariate_spread * unknown)
        adjustment = (
            (K.adjustment_error * slope / first_scale * slopes[0] * own @ covariates[m, 0]) ** 2
            if s.has_weight
            else 0
        )

        def test(delta, with_own, per_unit, estimate):
            scores = g(uncentred - delta * per_unit)
            statistic = a @ u + own @ (scores - g(r[m]))
            by_sex = [(scores - day_effect)[tested & (sex == which)] for which in set(sex[tested])]
            own_df = sum(len(some) - 1 for some in by_sex)
            spread = sum(len(some) * some.var() for some in by_sex) / max(own_df, 1)
            extra = with_own * own @ own * max(spread - expected, 0)
            skew = (
                max(K.skewness * np.mean((g(r) - g(r[c]).mean()) ** 3) * np.sum(own**3) * statistic / null, 0)
                / 3
            )
            saturation = (
                abs(statistic / (estimate - delta)) / (slope * own @ per_unit) if estimate != delta else 1
            )
            unsure = null + adjustment * np.fmin(saturation, 1) ** 2
            own_inverse_df = (
                inverse_df * unsure**2 + (extra + min(extra, own @ own * expected)) ** 2 / max(own_df, 1)
            ) / (unsure + extra) ** 2
            return statistic / np.sqrt(unsure + extra + skew), 1 / own_inverse_df

        def solved(per_unit, far):
            """The shift at which the statistic is 0, and the ends of its interval."""

            def above(delta, side, estimate):
                t, own_df = test(delta, True, per_unit, estimate)
                return t + side * stats.t.ppf(0.975, own_df)

            estimate = optimize.brentq(above, -far, far, (0, np.nan))
            if tied >= K.mostly_tied:
                return estimate, np.nan, np.nan
            return estimate, *(
                optimize.brentq(above, estimate, side * far, (side, estimate)) for side in (-1, 1)
            )

        shifts = solved(1 / scale[m], 1e4 * scale.max()) if has_estimate else (np.nan,) * 3
        found = Stratum(
            *(
                figure
                for own_spread in (False, True)
                for figure in test(about, own_spread, 1 / scale[m], shifts[0])
            )
        )
        if has_estimate and tied >= K.mostly_tied:
            # Step 9.
            def spread(rows):
                by_sex = [(r * scale)[rows & (s.sex == which)] for which in set(sex[tested])]
                return sum(len(some) * some.var() for some in by_sex) / sum(len(some) - 1 for some in by_sex)

            se = np.sqrt(spread(c) * total + a[m] @ a[m] * max(spread(m) - spread(c), 0))
            found.estimate, critical = a @ s.y, stats.t.ppf(0.975, found.own_df)
            at_least = abs(a @ s.y) * critical / max(found.own_t * np.sign(a @ s.y), critical)
            found.lower, found.upper = a @ s.y + np.array([-1, 1]) * max(critical * se, at_least)
        elif has_estimate:
            found.estimate, found.lower, found.upper = shifts
            if s.y.min() > 0:
                found.folds = 1 / (1 - np.array(solved(s.y[m] / scale[m], 1e4)))
        return found

    everyone = np.ones(m.sum(), bool)
    if not has_both:
        return {"both": stratum(weights[-1], everyone)}
    common = np.delete(x, -2, axis=1)
    both = stratum(np.linalg.solve(common.T @ precision @ common, common.T @ precision)[-1], everyone)
    return {
        "both": both,
        "female": stratum(weights[-1], sex == 0),
        "male": stratum(weights[-1] + weights[-2], sex == 1),
        "interaction": stratum(weights[-2], everyone, both.estimate, has_estimate=False),
    }
