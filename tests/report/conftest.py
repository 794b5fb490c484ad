"""Small finished runs, made once. Their names hold what a page, a plot, a path or a terminal might act on."""

import pytest

import kompute_dask as kd
from tests.report.browsing import tab, visit  # noqa: F401
from tests.report.releases import awkward_release


@pytest.fixture(scope="session")
def release():
    return awkward_release()


@pytest.fixture(scope="session")
def whole_run(release, client, tmp_path_factory):
    return kd.run(release, out=tmp_path_factory.mktemp("whole"), repeats=2, client=client)
