"""What needs worker processes, or a process without a client."""

import os
import signal
import subprocess
import sys

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from sklearn.model_selection import ShuffleSplit

import nearkin
from nearkin import distributed
from nearkin.distributed.cluster import LOOPBACK_ONLY
from tests.distributed.conftest import UNWATCHED
from tests.distributed.tables import assert_same


@pytest.fixture(scope="module")
def cluster():
    no_stealing = {"distributed.scheduler.work-stealing": False}  # it copies small shards
    with (
        dask.config.set(UNWATCHED | no_stealing),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **LOOPBACK_ONLY) as made,
    ):
        yield made


def table(count, chunks):
    """Made by tasks, so that the client never has it. Distances tie often."""
    random = da.random.default_rng(0)
    X = random.integers(0, 40, (count, 3), chunks=(chunks, 3)).astype(np.float64)
    return X, random.normal(size=count, chunks=chunks + 7), random.random(count, chunks=chunks)


class Death(WorkerPlugin):
    """Kills its worker as that begins its third search, and leaves word of it."""

    def __init__(self, address, note):
        self.address, self.note, self.searches = address, note, 0

    def setup(self, worker):
        self.is_doomed = worker.address == self.address

    def transition(self, key, start, finish, **_):
        if self.is_doomed and finish == "executing" and key[0].startswith("nearest"):
            self.searches += 1
            if self.searches == 3:
                self.note.write_text("killed in a search")
                os.kill(os.getpid(), signal.SIGKILL)


def test_rows_and_targets_never_come_to_the_client(client, monkeypatch):
    count, here, received, gather = 100_000, os.getpid(), [], Client._gather

    async def counting(*arguments, **keywords):
        result = await gather(*arguments, **keywords)
        received.append(len(cloudpickle.dumps(result)))
        return result

    def elsewhere(block):
        assert os.getpid() != here
        return block

    monkeypatch.setattr(Client, "_gather", counting)
    X, y, weights = (each.map_blocks(elsewhere, meta=each._meta) for each in table(count, 30_000))
    split = ShuffleSplit(1, test_size=500, random_state=0)
    model = distributed.KNeighborsClassifierCV(
        metric="euclidean", cv=split, class_weight="balanced"
    )
    model.fit(X, y > 0, weights).predict_proba(np.zeros((5, 3)))
    assert 0 < sum(received) < count  # under a byte a row, most of it a sample's 2,048 digests


def test_a_shard_stays_on_its_worker(client):
    X = table(4000, 2000)[0]
    model = distributed.NearestNeighbors().fit(X)
    before = client.who_has(model._index.shards)
    (model.kneighbors(X.rechunk(100))[1].persist() + 1).sum().compute()
    model.kneighbors(np.zeros((100_000, 3)))
    assert client.who_has(model._index.shards) == before


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_worker_killed_in_mid_query_changes_no_answer(client, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin.distributed.search.index._QUERIES_PER_TREE_SEARCH", 50)
    X, y, weights = table(8000, 2000)
    queries = np.random.default_rng(1).integers(0, 40, (600, 3))
    model = distributed.KNeighborsRegressor(ties="share").fit(X, y, weights)
    (victim,) = client.who_has(model._index.shards[:1]).popitem()[1]
    client.register_plugin(Death(victim, tmp_path / "note"))
    assert not (tmp_path / "note").exists()

    answers = model.predict(queries)

    assert (tmp_path / "note").read_text() == "killed in a search"
    assert victim not in client.nthreads()
    local = nearkin.KNeighborsRegressor(ties="share").fit(*da.compute(X, y, weights))
    assert_same(answers, local.predict(queries))


WITHOUT_A_CLIENT = """
import dask, dask.array as da, distributed, nearkin, psutil, pytest

X = da.arange(20.0, chunks=7)[:, None]
model = nearkin.distributed.KNeighborsRegressor(2).fit(X, X[:, 0])
assert model.predict([[3.4]]).tolist() == [3.5]
assert (model.predict(None)[1:-1] - X[1:-1, 0]).sum().compute() == 0
assert model.kneighbors(X[X[:, 0] > 15], 1)[1].compute().tolist() == [[16], [17], [18], [19]]

pytest.raises(ValueError, distributed.Client.current)
assert dask.config.get("scheduler", None) is None
assert not model._index.client.cluster.scheduler.http_application.applications  # no dashboard
assert {socket.laddr.ip for socket in psutil.Process().net_connections()} == {"127.0.0.1"}
"""


def test_without_a_client_a_private_cluster_starts_on_loopback():
    command = [sys.executable, "-c", WITHOUT_A_CLIENT]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")


NEARLY_OUT_OF_MEMORY = """
import dask, dask.array as da, distributed, nearkin.distributed, psutil, time

distributed.system.MEMORY_LIMIT = int(psutil.Process().memory_info().rss / 0.95)
X = da.arange(20.0, chunks=7)[:, None]
slow = X.map_blocks(lambda block: time.sleep(0.3) or block, meta=X._meta)  # Dask looks every 0.1 s
model = nearkin.distributed.KNeighborsRegressor(2).fit(slow, X[:, 0])
assert model.predict([[3.4]]).tolist() == [3.5]
assert dask.config.get("distributed.worker.memory.pause")
"""


def test_our_own_cluster_works_in_a_process_that_is_nearly_full():
    command = [sys.executable, "-c", NEARLY_OUT_OF_MEMORY]
    run = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert (run.returncode, run.stderr) == (0, "")


def test_a_workers_warnings_reach_the_client(client):
    hashes = da.from_array(np.array([[0], [1], [2**63], [2**63 + 1]], np.uint64), chunks=2)
    with pytest.warns(nearkin.NearkinWarning, match=f"the integer {2**63 + 1}"):
        distributed.NearestNeighbors(metric="hamming").fit(hashes)

    frame = pd.DataFrame(np.arange(12.0).reshape(6, 2))
    model = distributed.NearestNeighbors().fit(dd.from_pandas(frame, npartitions=2))
    with pytest.warns(nearkin.NearkinWarning, match="in another order"):
        model.kneighbors(dd.from_pandas(frame[[1, 0]], npartitions=2))[1].compute()
