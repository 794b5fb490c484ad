"""The model's tuning constants. Kernels take them as an argument, so that a benchmark can vary them."""

from typing import NamedTuple


class Constants(NamedTuple):
    """docs/calibration.md says what each one buys. Variances are in units of a single mouse's."""

    segment_step: float = 3.0  # in standard deviations: the least change of level that begins an segment
    nearest_controls: float = 300.0  # of each sex
    block_variance: float = 1.0  # days or litters that vary by more become covariates
    sex_scale_shrinkage: float = 3.0  # the sexes' scales are drawn halfway together at this squared z
    local_days: float = 45.0  # a day this far away counts 1/e in the local baseline and variance
    prior_controls: float = 25.0  # what the prior shape of the residuals is worth
    steepest: float = 3.0  # the slope of the scores, which ties would make infinite
    knee: float = 3.0  # the score beyond which scores rise more slowly
    beyond_knee: float = 0.3  # their slope there
    group_variance: float = 0.17  # λ, before any control has spoken
    group_df: float = 150.0  # what that is worth
    most_shrinkage: float = 1.25  # in standard errors: how far it may pull the controls' own estimate down
    siblings: float = 1.0  # 0 makes the groups of brothers and sisters unrelated
    sibling_share: float = 0.25  # the least share of λ that brothers and sisters have in common
    sibling_pairs: float = 50.0  # of their groups, at which the controls' word on that counts half
    colony: float = 0.45  # times λ: ω, the least variance of a line's mean, however many mice it has
    adjustment_error: float = 0.35  # the relative standard error of an adjustment for weight or age
    named_litter: float = 3.0  # times λ: the usual variance of litters that the user names
    mutant_group: float = 5.0  # the most mutants of one sex and day that are taken for one litter
    control_group: float = 3.0  # likewise for controls of unknown colony
    drift: float = 1.0  # 0 takes the random walk out
    local_variance_df: float = 30.0  # what the variance of all the sample's days is worth on each
    enough_sources: float = 18.0  # independent mice, groups and days, at which heavy tails cease to matter
    tail_penalty: float = 0.7  # what fewer add to 1/df
    tie_penalty: float = 1.0  # ties hide how far a day or a group can move its mice
    skewness: float = 2.0  # times that of single mice, since days and groups are skewed too
    mostly_tied: float = 0.45  # with this share of the controls on their median, effects are of means
    edge_share: float = 0.1  # of the controls on their highest or lowest value: a ceiling or floor
    own_spread: float = 1.0  # 0 gives the mutants the controls' spread in the intervals too
