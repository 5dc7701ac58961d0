import pytest
from distributed import Client, LocalCluster

from nearkin.distributed.cluster import LOOPBACK_ONLY


@pytest.fixture(scope="module")
def cluster():
    """Two workers in this process, which talk through real sockets and so pickle all they send."""
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **LOOPBACK_ONLY) as made:
        yield made


@pytest.fixture
def client(cluster):
    with Client(cluster) as made:
        yield made
