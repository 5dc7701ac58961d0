"""`nearkin neighbors` on .npy files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearkin import NearestNeighbors

ROWS = (np.random.default_rng(0).normal(size=(60, 4)) * [1, 10, 100, 1]).astype(np.float32)
QUERIES = ROWS[:9] + np.float32(0.5)


@pytest.fixture(autouse=True)
def files(run, monkeypatch):
    monkeypatch.setattr("nearkin.cli.workflows.npy_neighbors.LINES_PER_BATCH", 12)
    np.save("rows.npy", ROWS)
    np.save("queries.npy", QUERIES)


def assert_lists(outcome, distances):
    header, *lines = outcome.rows
    assert header == ["query", "rank", "row", "distance"]
    queries, _, rows, found = (
        np.array(lines, float).reshape(len(distances), 3, 4).transpose(2, 0, 1)
    )
    assert queries[:, 0].tolist() == list(range(len(distances)))
    np.testing.assert_array_equal(rows, np.argsort(distances, axis=1)[:, :3])
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, :3], rtol=1e-9, atol=1e-12)


def test_rows_are_unscaled_and_counted_from_0(run):
    assert_lists(run("neighbors", "rows.npy", "queries.npy", "-k", 3), cdist(QUERIES, ROWS))
    others = cdist(ROWS, ROWS, "cosine") + np.diag([np.inf] * 60)
    assert_lists(run("neighbors", "rows.npy", "-k", 3, "--metric", "cosine"), others)


def test_scaling_on_request_and_a_single_query(run):
    np.save("one.npy", QUERIES[0])
    expected = cdist(QUERIES[:1], ROWS, "seuclidean", V=ROWS.astype(float).var(axis=0, ddof=1))
    assert_lists(
        run("neighbors", "rows.npy", "one.npy", "-k", 3, "--scaling", "standard"), expected
    )


def test_the_rows_stay_on_disk(run, monkeypatch):
    fits, fit = [], NearestNeighbors.fit
    monkeypatch.setattr(NearestNeighbors, "fit", lambda *given: fits.append(given) or fit(*given))
    assert len(run("neighbors", "rows.npy", "queries.npy").rows) == 1 + 9 * 5
    ((model, rows),) = fits
    assert (model.copy, type(rows), rows.mode) == (False, np.memmap, "r")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_pickles_are_never_opened(run):
    np.save("objects.npy", np.array([[Trap()]]))
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    Path("cut.npy").write_bytes(Path("rows.npy").read_bytes()[:-8])
    Path("empty.npy").touch()
    for name in ("objects.npy", "pickle.npy", "cut.npy", "empty.npy"):
        assert f"{name} is not a whole .npy file of numbers" in run("neighbors", name).refusal
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("bad", "arguments", "message"),
    [
        (ROWS[:, :3], ["rows.npy", "bad.npy"], "bad.npy has 3 columns, but rows.npy has 4"),
        (ROWS[0], ["bad.npy"], "holds float32 of shape (4,)"),
        (ROWS.astype(str), ["bad.npy"], "Save real numbers"),
        (ROWS[:5], ["bad.npy"], "only 4 other rows"),
        (np.r_[ROWS, [[0, np.nan, 0, 0]]], ["bad.npy"], "NaN in bad.npy, row 60, column 1"),
        (
            np.r_[ROWS, [[0, 0, np.inf, 0]]],
            ["rows.npy", "bad.npy", "-o", "o.csv"],
            "row 60, column 2",
        ),
        (ROWS, ["bad.npy", "--ignore", "a"], "--ignore does not apply to a .npy array"),
        (ROWS, ["bad.npy", "new.csv"], "Only one of TABLE and QUERIES"),
        (ROWS, ["bad.npy", "-o", "out.npy"], "does not write .npy"),
        (ROWS, ["absent.npy"], "absent.npy: No such file"),
    ],
)
def test_refusals(run, bad, arguments, message):
    np.save("bad.npy", bad)
    assert message in run("neighbors", *arguments).refusal
