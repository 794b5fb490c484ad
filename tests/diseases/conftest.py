import pytest

from tests.diseases.invented import World, write


@pytest.fixture(scope="session")
def world():
    return World.draw(0)


@pytest.fixture
def knowledge(world, tmp_path):
    return write(tmp_path / "knowledge", world.files())


@pytest.fixture
def calls(world, tmp_path):
    world.calls.to_csv(tmp_path / "calls.csv", index=False)
    return tmp_path / "calls.csv"
