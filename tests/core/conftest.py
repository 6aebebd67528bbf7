import pytest

from clusterd.core.warmup import warm_up


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    """Under the cache's locks, since a server of other tests may be compiling too."""
    warm_up()
