import pytest

from ..rigs.network import Network


@pytest.fixture
def network(tmp_path):
    (tmp_path / "network").mkdir()
    with Network(tmp_path / "network") as made:
        yield made
