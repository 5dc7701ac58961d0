"""An `Index` in a model file."""

import subprocess
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import nearkin
from nearkin.cli import main
from nearkin.search.indexes.scan.quantizers.dot import DotQuantizer
from nearkin.search.mapped import is_on_disk
from nearkin.storage import ModelFileError, NewerFileError, read_model
from tests.serving.frozen import PATH
from tests.storage.tampering import change

ROWS = np.random.default_rng(1).standard_normal((400, 64), np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.nearkin"


@pytest.fixture
def index():
    index = nearkin.Index("cosine")
    index.add(ROWS[:390])
    index.add(ROWS[390:])
    return index


@pytest.mark.parametrize("mmap", [False, True])
def test_the_kept_file_gives_the_same_answers(mmap):
    index, notes = read_model(PATH, mmap)
    assert_equal(index.search(notes["queries"], 300), (notes["distances"], notes["ids"]))
    assert index.add(ROWS[0]).tolist() == [266]


@pytest.mark.parametrize("mmap", [False, True])
def test_opening_encodes_nothing(index, path, monkeypatch, mmap):
    index.remove(5)
    nearkin.save(index, path)
    monkeypatch.delattr(DotQuantizer, "encode")
    opened = nearkin.load(path, mmap)
    assert_equal(opened.search(ROWS[:9]), index.search(ROWS[:9]))
    assert is_on_disk(opened._contents.segments[0].vectors) == mmap


def test_codes_of_another_version_are_made_again(index, path):
    nearkin.save(index, path)
    change(path, "model.state.segments.0.codes", {"version": 999})
    assert_equal(nearkin.load(path).search(ROWS[:9]), index.search(ROWS[:9]))


def test_a_file_holds_no_removed_or_replaced_vector(index, path):
    index.remove([3, 395])
    index.add(-ROWS[4], 4)
    nearkin.save(index, path)
    content = path.read_bytes()
    assert [row.tobytes() in content for row in ROWS[[2, 3, 4, 395]]] == [True, False, False, False]


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_compact_vectors_stay_compact(path, dtype):
    rows, index = (ROWS * 20).astype(dtype), nearkin.Index("cosine")
    index.add(rows)
    nearkin.save(index, path)
    assert rows.tobytes() in path.read_bytes()
    assert_array_equal(nearkin.load(path, mmap=True).get(range(400)), rows, strict=True)


def test_an_empty_index_keeps_its_arguments(path):
    nearkin.save(nearkin.Index("minkowski", metric_params={"p": 3}, n_jobs=2), path)
    index = nearkin.load(path)
    assert (index.metric, index.metric_params, index.n_jobs) == ("minkowski", {"p": 3}, 2)
    assert (len(index), index.add(ROWS[0]).tolist()) == (0, [0])


def test_joblib_may_hand_over_the_vectors_as_a_memory_map(index, path):
    joblib.dump(index, path)
    assert_equal(joblib.load(path, mmap_mode="r").search(ROWS[0]), index.search(ROWS[0]))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("width", 63),
        ("width", None),
        ("value_type", "object"),
        ("next_id", 399),
        ("ids", np.arange(399)),
        ("ids", np.arange(400) // 2),
        ("ids", np.arange(400.0)),
        ("ids", {"$": "range", "value": [0, 800, 2]}),
        ("segments", []),
        ("segments.0.rows", np.full((390, 64), np.nan, np.float32)),
        ("segments.0.rows", np.zeros((390, 64), np.float32)),
        ("segments.0.rows", np.ones((390, 64), np.uint16)),
        ("segments.0.codes.words", np.zeros((3, 16), np.int32)),
        ("segments.0.codes.shrink", np.ones((389, 1))),
    ],
)
def test_damaged_content_is_refused(index, path, place, value):
    nearkin.save(index, path)
    change(path, f"model.state.{place}", value)
    with pytest.raises(ModelFileError, match="damaged"):
        nearkin.load(path)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_flipped_bit_is_refused(index, path, mmap):
    nearkin.save(index, path)
    content = bytearray(path.read_bytes())
    content[content.index(ROWS[200].tobytes())] ^= 1
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="damaged"):
        nearkin.load(path, mmap)


def test_an_unknown_distance_needs_a_newer_release(index, path):
    nearkin.save(index, path)
    change(path, "model.arguments.metric", "future")
    with pytest.raises(NewerFileError, match="the distance 'future'"):
        nearkin.load(path)


def test_the_command_line_does_not_predict_with_it(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("x\n1\n")
    assert main(["predict", str(PATH), str(tmp_path / "rows.csv")]) != 0
    assert "Index, which makes no predictions" in " ".join(capsys.readouterr().err.split())


def test_an_index_needs_neither_scikit_learn_nor_data_frames(path):
    script = f"""
import sys, numpy, nearkin
index = nearkin.Index("hamming_bits")
index.add(numpy.uint8([[1], [2]]), ["a", "b"])
nearkin.save(index, {str(path)!r})
nearkin.load({str(path)!r}).search([1], among=["a"])
assert not sys.modules.keys() & {{"sklearn", "pandas", "polars", "narwhals", "pyarrow"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
