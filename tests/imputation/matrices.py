"""Z matrices for the tests: simulated ones, and the KOMPUTE paper's."""

import numpy as np
import pandas as pd

DOMAINS = ("BC", "CC", "OF")


def read_matrix_csv(path):
    return pd.read_csv(path, index_col=0, keep_default_na=False, na_values=[""], float_precision="round_trip")


def paper_domain(shared_data, domain):
    """The Z matrix, the controls' correlation and the paper's hidden cells."""
    folder = shared_data / "imputation"
    z, controls = (read_matrix_csv(folder / f"{domain}_{name}.csv") for name in ("z", "cor"))
    mask = pd.read_csv(folder / f"{domain}_mask.csv", keep_default_na=False)
    hidden = np.zeros(z.shape, bool)
    hidden[z.index.get_indexer(mask.marker_symbol), z.columns.get_indexer(mask.phenotype)] = True
    return z, controls.loc[z.columns, z.columns].to_numpy(), hidden


def random_correlation(size, rng):
    loadings = rng.normal(size=(size, 2))
    covariance = loadings @ loadings.T + 0.5 * np.eye(size)
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def simulated(genes=120, phenotypes=6, missing=0.2, seed=0):
    """Scores and their correlation, as DataFrames. Every gene has its first phenotype."""
    rng = np.random.default_rng(seed)
    correlation = random_correlation(phenotypes, rng)
    z = rng.multivariate_normal(np.zeros(phenotypes), 3 * correlation, genes).round(6)
    z[:, 1:][rng.random((genes, phenotypes - 1)) < missing] = np.nan
    names = [f"{'AB'[column % 2]}_Trait {column}" for column in range(phenotypes)]
    index = pd.Index([f"Gene{row:04d}" for row in range(genes)], name="gene_symbol")
    return pd.DataFrame(z, index, names), pd.DataFrame(correlation, names, names)


def wide(out, column="z"):
    table = pd.read_parquet(out / "imputed")
    return table.pivot(index="gene_symbol", columns="phenotype", values=column)
