import dask
import pytest
from distributed import Client, LocalCluster

from nearkin.distributed.cluster import LOOPBACK_ONLY

# Dask's watch on itself takes a third of the time of tasks as short as these.
UNWATCHED = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}


@pytest.fixture(scope="module")
def cluster():
    """Two workers in this process, which talk through real sockets and so pickle all they send."""
    with (
        dask.config.set(UNWATCHED),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **LOOPBACK_ONLY) as made,
    ):
        yield made


@pytest.fixture
def client(cluster):
    with Client(cluster) as made:
        yield made
