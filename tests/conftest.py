import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_iris

from tests.harness import Server

pytest_plugins = ["tests.services"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that leave it as they found it."""
    with Server(tmp_path_factory.mktemp("data")) as running:
        yield running
        assert '"level": "error"' not in running.log


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data") as running:
        yield running


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def iris():
    return load_iris(return_X_y=True)
