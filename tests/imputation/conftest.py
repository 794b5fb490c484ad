import pytest

from tests.imputation.matrices import simulated


@pytest.fixture
def impute(cli, tmp_path):
    """Run the command into a new folder, and return that."""

    def run(*arguments):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        result = cli("impute", *arguments, "--out", out)
        assert result.exit_code == 0, result.output
        return out

    return run


@pytest.fixture
def files(tmp_path):
    z, correlation = simulated()
    z.to_csv(tmp_path / "z.csv")
    correlation.to_csv(tmp_path / "cor.csv")
    return z, tmp_path / "z.csv", tmp_path / "cor.csv"
