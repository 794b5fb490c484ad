"""Imputation: speed at the size of a release, and accuracy against scikit-learn's IterativeImputer."""

import warnings
from collections.abc import Callable, Iterator
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import GB, Bench, Row, SkippedError, gigabytes
from kompute_dask.stats.imputation.accuracy import SUBSETS, accuracy, accuracy_sums
from kompute_dask.stats.imputation.baselines import PUBLISHED_RIDGE
from kompute_dask.stats.imputation.imputer import fit_imputer
from kompute_dask.stats.imputation.masks import hide_at_random
from kompute_dask.stats.imputation.regression import regress
from kompute_dask.stats.imputation.training_set import hit_threshold
from kompute_dask.storage.ledger import Ledger
from kompute_dask.storage.store import Store

GENES, PHENOTYPES, PROCEDURES, MISSING = 8216, 303, 22, 0.75
LOST = 0.03  # of the scores in a procedure that was done
MASKS, HIDDEN_CELLS = 10, 1000
FEW_GENES, DRAWS = 50, 40


def run(bench: Bench) -> Iterator[Row]:
    yield from speed(bench)
    yield from scale_out(bench)
    yield from against_scikit_learn(bench)
    yield from few_genes(bench)
    yield from hearing(bench)


def speed(bench: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    z, correlation, procedures = _release(bench.scaled(GENES, 100), rng)
    gaps = {
        "whole procedures missing": (rng.random((len(z), PROCEDURES)) < MISSING)[:, procedures],
        "each gene its own gaps": rng.random(z.shape) < MISSING,
    }
    bench.warm()
    for number, (pattern, missing) in enumerate(gaps.items()):
        shown, size = np.where(missing, np.nan, z), f"{len(z):,} × {PHENOTYPES}, {pattern}"
        yield from _kompute(shown, correlation, size)
        frame = pd.DataFrame(shown).add_prefix("P", axis=1).add_prefix("Gene", axis=0)
        frame.rename_axis("gene_symbol").to_parquet(bench.work / f"z{number}.parquet")
        usage = bench.command("impute", f"z{number}.parquet", "--workers", 2, "--out", f"learned{number}")
        measured = f"{usage.seconds:.1f} s, {gigabytes(usage.total_memory)} in all"
        met = usage.seconds < 60 and usage.total_memory < 2 * GB
        yield Row(f"`impute` with learned, {size}", measured, "< 60 s, < 2 GB", met)


def scale_out(bench: Bench) -> Iterator[Row]:
    """`impute` and `evaluate` as in `run`, from line-level results in as many files as a release has."""
    rng, (folder, out) = np.random.default_rng(0), (bench.work / "lines", "lines-imputed")
    z, correlation, procedures = _release(bench.scaled(GENES, 100), rng)
    measured = (rng.random((len(z), PROCEDURES)) > MISSING)[:, procedures] & (rng.random(z.shape) > LOST)
    names = [f"IMPC_P{procedure}_{column:03d}_001" for column, procedure in enumerate(procedures)]
    pd.DataFrame(correlation, names, names).to_csv(bench.work / "correlation.csv")
    folder.mkdir()
    for column, name in enumerate(names):
        _lines(z[:, column], measured[:, column], name, rng).to_parquet(folder / f"part-{column}.parquet")
    bench.warm()
    options = (folder, "--correlation", "correlation.csv", "--workers", 2, "--out", out)
    usages = [bench.command("impute", *options), bench.command("evaluate", *options, "--masks", 1)]
    memory = max(usage.worker_memory for usage in usages)
    yield Row("`impute` and `evaluate`: a worker's memory", gigabytes(memory), "< 1.5 GB", memory < 1.5 * GB)
    ledger = Ledger(Store.at(bench.work / out))
    tasks = {step: [receipt.cpu_seconds for receipt in ledger.receipts(step)] for step in bench.stages(out)}
    for step, seconds in tasks.items():
        yield Row(
            f"step {step}: {len(seconds)} tasks", f"{sum(seconds):.1f} s of CPU, at most {max(seconds):.1f} s"
        )
    alone = sum(seconds[0] for seconds in tasks.values() if len(seconds) == 1)
    yield Row("steps of one task", f"{alone:.1f} s of CPU")
    for workers in (2, 16, 256):
        derived = sum(max(sum(seconds) / workers, *seconds) for seconds in tasks.values())
        yield Row(f"on {workers} workers, derived from the tasks' CPU times", f"{derived:.0f} s")


def _lines(z: np.ndarray, measured: np.ndarray, parameter: str, rng: np.random.Generator) -> pd.DataFrame:
    """One parameter's results: one or two lines of each measured gene, and twice as many without a score."""
    genes = np.repeat(np.flatnonzero(measured), rng.integers(1, 3, measured.sum()))
    unscored = rng.integers(len(z), size=2 * len(genes))
    symbols = np.char.add("Gene", np.append(genes, unscored).astype(str))
    return pd.DataFrame(
        {
            "gene_symbol": symbols,
            "colony_id": np.char.add(symbols, "-colony"),
            "zygosity": np.resize(["homozygote", "heterozygote"], len(symbols)),
            "parameter_stable_id": parameter,
            "procedure_stable_id": parameter.rsplit("_", 2)[0] + "_001",
            "z": np.append(z[genes] + rng.normal(0, 0.3, len(genes)), np.full(len(unscored), np.nan)),
        }
    )


def _release(genes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Heavy-tailed scores, strongly correlated within a procedure and weakly between procedures."""
    procedures = np.arange(PHENOTYPES) * PROCEDURES // PHENOTYPES
    own, shared = rng.normal(size=(PHENOTYPES, 3)), 0.3 * rng.normal(size=(PHENOTYPES, 5))
    covariance = (own @ own.T) * (procedures[:, None] == procedures) + shared @ shared.T + np.eye(PHENOTYPES)
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    scales = 1.5 / np.sqrt(rng.chisquare(6, (genes, PROCEDURES)) / 6)[:, procedures]
    return scales * rng.multivariate_normal(np.zeros(PHENOTYPES), correlation, genes), correlation, procedures


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = process_time()
    return work(), process_time() - started


def _kompute(z: np.ndarray, correlation: np.ndarray, size: str) -> Iterator[Row]:
    ours, seconds = _timed(lambda: regress(z, correlation, PUBLISHED_RIDGE))
    theirs, loop_seconds = _timed(lambda: _per_gene_loop(z, correlation))
    np.testing.assert_allclose([ours.mean, ours.info], theirs, atol=1e-8)
    measured = f"{seconds:.2f} s, {loop_seconds / seconds:.1f} × as fast as a per-gene NumPy loop"
    yield Row(f"kompute's z and info, {size}", measured, "< 2 s", seconds < 2)
    _, seconds = _timed(lambda: fit_imputer(z, "kompute", correlation).impute(z, explain=True))
    yield Row("the same with intervals, hit probabilities and contributors", f"{seconds:.2f} s")


def _per_gene_loop(z: np.ndarray, correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, info = np.zeros(z.shape), np.zeros(z.shape)
    for gene, scores in enumerate(z):
        have, lack = ~np.isnan(scores), np.isnan(scores)
        cross = correlation[np.ix_(have, lack)]
        weights = np.linalg.solve(
            correlation[np.ix_(have, have)] + PUBLISHED_RIDGE * np.eye(have.sum()), cross
        )
        mean[gene, lack], info[gene, lack] = scores[have] @ weights, (weights * cross).sum(axis=0)
    return mean, info


def against_scikit_learn(bench: Bench) -> Iterator[Row]:
    """Neither method is given the controls' correlation."""
    pooled = []
    for domain in ("BC", "CC", "OF"):
        z = pd.read_csv(bench.shared(f"imputation/{domain}_z.csv"), index_col=0).to_numpy()
        sums, peer = zip(*(_one_mask(z, seed) for seed in range(bench.scaled(MASKS))), strict=True)
        ours = np.array([accuracy(mask)["r"][0] for mask in sums])
        coverage = accuracy(np.sum(sums, axis=0))["coverage"][0]
        measured = f"r {ours.mean():.3f} against {np.mean(peer):.3f}, ahead on {(ours > peer).sum()} masks"
        what = f"learned against IterativeImputer, {domain}, {len(sums)} masks"
        yield Row(what, measured, "at least as high", bool(ours.mean() >= np.mean(peer)))
        yield Row(f"95% intervals, {domain}", f"cover {coverage:.1%}", "93 to 97%", 0.93 <= coverage <= 0.97)
        pooled += sums
    yield from _reliability(accuracy(np.sum(pooled, axis=0)))


def _one_mask(z: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """Our accuracy sums, and the peer's r on the same cells."""
    measured = ~np.isnan(z)
    hidden = hide_at_random(measured, HIDDEN_CELLS / measured.sum(), np.random.default_rng(seed))
    shown = np.where(hidden, np.nan, z)
    imputed = {
        name: matrix[hidden] for name, matrix in fit_imputer(shown, "learned").impute(shown, hidden).items()
    }
    scored = ~np.isnan(imputed["z"])
    peer = np.corrcoef(_iterative_imputer(shown)[hidden][scored], z[hidden][scored])[0, 1]
    return accuracy_sums(imputed, z[hidden], hit_threshold(1e-4)), float(peer)


def _iterative_imputer(z: np.ndarray) -> np.ndarray:
    try:
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer
    except ImportError:
        raise SkippedError("scikit-learn is not installed") from None
    with warnings.catch_warnings(action="ignore"):
        return IterativeImputer(random_state=0).fit_transform(z)


def _reliability(figures: dict[str, np.ndarray]) -> Iterator[Row]:
    for row, (column, above, up_to) in enumerate(SUBSETS):
        cells = f"{column} {above:g} to {up_to:g}, {figures['cells'][row]:,} cells"
        if column == "info":
            yield Row(cells, f"claimed {figures['mean_info'][row]:.2f}, r² {figures['r'][row] ** 2:.2f}")
        elif column == "hit_probability":
            claimed, hits = figures["mean_hit_probability"][row], figures["hit_share"][row]
            target = ("≥ 0.8 hits", bool(hits >= 0.8)) if above == 0.8 else ("", None)
            yield Row(cells, f"claimed {claimed:.3f}, hits {hits:.3f}", *target)


def few_genes(bench: Bench) -> Iterator[Row]:
    for domain in ("BC", "CC", "OF"):
        z, controls = (
            pd.read_csv(bench.shared(f"imputation/{domain}_{name}.csv"), index_col=0) for name in ("z", "cor")
        )
        for method in ("learned", "kompute"):
            sums = list(
                _draws(
                    z.to_numpy(),
                    FEW_GENES,
                    bench.scaled(DRAWS),
                    method,
                    controls.loc[z.columns, z.columns].to_numpy(),
                )
            )
            r = np.mean([accuracy(draw)["r"][0] for draw in sums])
            yield _covering(
                f"{method}, {len(sums)} draws of {FEW_GENES} genes of {domain}: mean r {r:.3f}", sums
            )


def hearing(bench: Bench) -> Iterator[Row]:
    """Only the hearing thresholds of a simulated release are scored."""
    sizes = {"n_genes": bench.scaled(1500, 100), "n_hearing": 6, "n_categorical": 0, "n_time_series": 0}
    release = bench.simulate("hearing", **sizes)
    bench.command("analyse", release, "--analyses", "calibrated", "--out", "hearing-run")
    results = pd.read_parquet(bench.work / "hearing-run/results").dropna(subset="z")
    lines = results.groupby(["gene_symbol", "parameter_stable_id"])["z"]
    z = (lines.sum() / np.sqrt(lines.count())).unstack()
    is_hearing = z.columns.str.contains("_ABR_")
    for genes, draws in ((FEW_GENES, DRAWS), (len(z), MASKS)):
        sums = list(_draws(z.to_numpy(), genes, bench.scaled(draws), "learned", None, is_hearing))
        yield _covering(f"hearing, {len(sums)} draws of {genes:,} genes", sums)


def _draws(
    z: np.ndarray, genes: int, draws: int, method: str, controls: np.ndarray | None, scored: Any = True
) -> Iterator[np.ndarray]:
    """The accuracy sums of the `scored` phenotypes, with 15% of the drawn genes' cells hidden."""
    rng = np.random.default_rng(0)
    for _ in range(draws):
        drawn = z[rng.choice(len(z), genes, replace=False)]
        hidden = hide_at_random(~np.isnan(drawn), 0.15, rng)
        shown, wanted = np.where(hidden, np.nan, drawn), hidden & scored
        matrices = fit_imputer(shown, method, controls).impute(shown, wanted)
        imputed = {name: matrix[wanted] for name, matrix in matrices.items()}
        yield accuracy_sums(imputed, drawn[wanted], hit_threshold(1e-4))


def _covering(what: str, sums: list[np.ndarray]) -> Row:
    coverage = accuracy(np.sum(sums, axis=0))["coverage"][0]
    return Row(what, f"95% intervals cover {coverage:.1%}", "at least 93%", bool(coverage >= 0.93))
