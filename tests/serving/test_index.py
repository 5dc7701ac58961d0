"""The particulars of `Index`: shapes, ids, types, refusals and memory."""

import copy
import gc
import os
import threading
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

import nearkin
from nearkin import Index
from tests.naive_distances import ORACLES

ROWS = np.random.default_rng(0).standard_normal((300, 3), np.float32)
BITS = np.random.default_rng(0).integers(0, 256, (20_000, 8), np.uint8)


def filled(metric="euclidean", rows=ROWS, ids=None):
    index = Index(metric)
    index.add(rows, ids)
    return index


def everything(index):
    return index.search(ROWS[:2], 1000)


def test_the_shapes_of_answers():
    index = filled(rows=ROWS[:4])
    for queries, k, among, shape in [
        (ROWS[:2], 3, None, (2, 3)),
        (ROWS[:1], 9, None, (1, 4)),
        (ROWS[0], 9, {1, 2, 77, "x", 2**70}, (2,)),
        (ROWS[0], 9, 3, (1,)),
        (ROWS[:2], 3, [], (2, 0)),
        (ROWS[:0], 3, None, (0, 3)),
        ([], 3, None, (0, 3)),
    ]:
        distances, ids = index.search(queries, k, among=among)
        assert (distances.shape, ids.shape, ids.dtype) == (shape, shape, np.int64)
    assert Index().search(ROWS[:2])[1].shape == (2, 0)
    assert Index().within(ROWS[0], 1)[1].shape == (0,)
    assert index.within(ROWS[:0], 1) == ([], [])
    assert_equal(index.within(ROWS[2], 0), ([0], [2]))
    assert (index.get(1).shape, index.get([1, 1]).shape, index.get([]).shape) == (
        (3,),
        (2, 3),
        (0, 3),
    )
    assert index.add(ROWS[9], "nine").tolist() == ["nine"]
    assert index.add([]).size == index.add(ROWS[:0], []).size == 0


def test_default_ids_are_never_reused():
    index = filled(rows=ROWS[:3])
    index.remove([0, 1, 2])
    assert index.add(ROWS[:2]).tolist() == [3, 4]
    index.add(ROWS[:3], [100, "500", -9])
    index.remove(100)
    assert copy.deepcopy(index).add(ROWS[0]).tolist() == [101]
    index.add(ROWS[:2], [2**63 - 1, -(2**63)])
    with pytest.raises(ValueError, match="Give these vectors ids"):
        copy.deepcopy(index).add(ROWS[0])


@pytest.mark.parametrize("names", [[2**63 - 1, -(2**63), 0], ["a", "", "é\n"]])
@pytest.mark.parametrize("form", [tuple, iter, np.array, pd.Series, pd.Index, dict.fromkeys])
def test_ids_come_in_any_collection(names, form):
    index = filled(rows=ROWS[:3], ids=form(names))
    assert index.search(ROWS[:3], 1, among=form(names))[1].ravel().tolist() == names
    assert_array_equal(index.get(form(names[::-1])), ROWS[2::-1])


def test_only_ids_are_in_an_index():
    index = filled(rows=ROWS[:2], ids=[1, "2"])
    assert all(value in index for value in (1, np.uint8(1), "2", np.str_("2")))
    assert not any(value in index for value in ("1", 2, 1.0, True, None, [1], 2**70, b"2"))


def spoilt(value):
    rows = ROWS[:2].copy()
    rows[1] = value
    return rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.add(ROWS[:2, :2]), "width of 2 columns.*vectors of 3"),
        (lambda index: index.search(ROWS[0, :2]), "width of 2"),
        (lambda index: index.add([[1, 2, 3], [1]]), "all of one width"),
        (lambda index: index.add(spoilt(np.nan), [0, 1]), "NaN, in row 1"),
        (lambda index: index.search(spoilt(np.nan)[1]), "NaN, in row 0"),
        (lambda index: index.within(spoilt(np.inf), 1), "infinity, in row 1"),
        (lambda index: index.add(spoilt(0)), "zero vector.*row 1 of the vectors"),
        (lambda index: index.search(spoilt(0)), "zero vector.*row 1 of the queries"),
        (lambda index: index.search([0, 0, 0]), "zero vector"),
        (lambda index: index.add([2**53 + 1, 0, 0]), "do not fit in float64"),
        (lambda index: index.add([["a", "b", "c"]]), "real numbers"),
        (lambda index: index.add(ROWS[None]), r"shape \(1, 300, 3\)"),
        (lambda index: index.add(np.ma.masked_less(ROWS, 0)), "masked"),
        (lambda index: index.add(sparse.csr_array(ROWS)), "sparse vectors"),
        (lambda index: index.search(sparse.csr_array(ROWS)), "sparse queries"),
        (lambda index: index.add(ROWS[:3], [5, 900, 5]), "id 5 is repeated"),
        (lambda index: index.add(ROWS[:2], ["a", "a"]), "id 'a' is repeated"),
        (lambda index: index.remove([1, 1]), "id 1 is repeated"),
        (lambda index: index.add(ROWS[:2], "ab"), "one id for each vector"),
        (lambda index: index.add(ROWS[:2], [1, 2.0]), "2.0 is of type float"),
        (lambda index: index.add(ROWS[:2], [2, True]), "True is of type bool"),
        (lambda index: index.add(ROWS[0], 2**63), "does not fit in int64"),
        (lambda index: index.add(ROWS[0], np.array([2**63], np.uint64)), "does not fit in int64"),
        (lambda index: index.get([[1, 2]]), "integers or text"),
        (lambda index: index.search(ROWS[0], among=ROWS[:, 0] > 0), "among must be integers"),
        (lambda index: index.search(ROWS[0], 0), "k must be"),
        (lambda index: index.search(ROWS[0], 2.0), "k must be"),
        (lambda index: index.within(ROWS[0], np.nan), "radius must be"),
        (lambda index: index.within(ROWS[0], -1), "radius must be 0 or more"),
        (lambda index: index.within(ROWS[:3], [1, 2]), "one for each query"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    index = filled("cosine")
    before = everything(index)
    with pytest.raises(ValueError, match=message):
        call(index)
    assert_equal(everything(index), before)
    assert index.add(ROWS[0]).tolist() == [300]


def test_an_unknown_id_changes_nothing():
    index = filled()
    for call in (index.get, index.remove):
        with pytest.raises(KeyError, match="id 'x' is not in the index, nor are 1 more"):
            call([0, "x", 300])
    assert len(index) == 300


def test_a_change_that_is_interrupted_leaves_no_trace():
    index = filled()
    index.remove(0)
    before = everything(index)
    interrupted = mock.patch(
        "nearkin.serving.contents.build_segment", side_effect=KeyboardInterrupt
    )
    with interrupted, pytest.raises(KeyboardInterrupt):
        index.add(ROWS[:2], [1, 2])
    assert_equal(everything(index), before)
    index.remove(3)
    assert set(everything(index)[1][0]) == set(range(300)) - {0, 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "seuclidean"}, "learns from the rows.*Give the variances"),
        ({"metric": "mahalanobis"}, "learns from the rows"),
        ({"metric": "gower"}, "learns from the rows"),
        ({"metric": "geodesic"}, "learns from the rows"),
        ({"metric": "precomputed"}, "holds vectors"),
        ({"metric": min}, "name of a distance"),
        ({"metric": "innerproduct"}, "Did you mean 'inner_product'"),
        ({"metric": "hamming_bits", "metric_params": {"p": 1}}, "does not take 'p'"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Index(**arguments)


@pytest.mark.parametrize(
    ("metric", "params"),
    [("seuclidean", {"V": [1, 2, 3]}), ("correlation", {}), ("jaccard", {}), ("hamming", {})],
)
def test_other_distances_keep_the_values_too(metric, params):
    rows = np.round(ROWS).astype(np.int8)
    rows = np.vstack([np.eye(3, dtype=np.int8)] * 90 + [rows[np.ptp(rows, axis=1) > 0][:40]])
    index = Index(metric, metric_params=params)
    index.add(rows[:270])
    index.add(rows[270:])
    index.remove(0)
    for same in (index, copy.copy(index)):
        assert_array_equal(same.get(range(1, 310)), rows[1:], strict=True)
        true = ORACLES[metric](rows[-2:].astype(float), rows[1:].astype(float), **params)
        assert_allclose(same.search(rows[-2:], 50)[0], np.sort(true)[:, :50], atol=1e-12)


def test_a_constant_vector_has_no_correlation():
    with pytest.raises(ValueError, match=r"constant vector.*row 1"):
        Index("correlation").add(spoilt(7))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8, np.float32, np.float64])
def test_vectors_keep_their_type_and_are_never_rounded(dtype):
    rows = np.abs(ROWS * 20).astype(dtype)
    index = filled(rows=rows)
    index.add(rows[:5].astype(float))
    assert_array_equal(index.get(range(305)), np.vstack([rows, rows[:5]]), strict=True)
    others = [np.int8([[-100, 0, 1]]), np.uint8([[200, 0, 1]]), np.array([[0.1, 1e60, -3]])]
    for other in others:
        index.add(other)
    index.add(rows)
    assert_array_equal(index.get(range(608)), np.vstack([rows, rows[:5], *others, rows]))


def test_later_edits_to_arrays_change_nothing():
    rows, ids, params = ROWS.copy(), np.arange(300) * 3, {"V": np.ones(3)}
    index = Index("seuclidean", metric_params=params)
    returned = index.add(rows, ids)
    before = copy.deepcopy(everything(index))
    for array in (rows, ids, returned, params["V"], index.get([0, 3]), *everything(index)):
        array[:] = 5
    assert_equal(everything(copy.copy(index)), before)


def test_a_copy_goes_its_own_way():
    index = filled()
    index.remove(0)
    other = copy.copy(index)
    other.add(ROWS[:2], [1, 700])
    index.add(ROWS[5], 800)
    assert (1 in index, 700 in index, 700 in other, 800 in other) == (True, False, True, False)


def test_packed_bits_must_be_of_the_same_size():
    index = filled("hamming_bits", np.uint16([[0, 1], [65535, 3]]))
    for query in ([1, 0], np.uint64([1, 0]), np.array([1, 0], ">u2")):
        assert_equal(index.search(query), ([2, 17], [0, 1]))
    for query in (np.uint8([1, 0]), [70_000, 0], [-1, 0]):
        with pytest.raises(ValueError, match="another number of bits"):
            index.search(query)
    for vector in ([1.0, 0.0], [True, False], np.int16([1, 0])):
        with pytest.raises(ValueError, match="packed in unsigned integers"):
            index.add(vector)


def bytes_held():
    """Those that nearkin and NumPy allocated. Threads left by other tests allocate too."""
    folders = (Path(module.__file__).parent for module in (nearkin, np))
    own = [tracemalloc.Filter(True, str(folder / "*")) for folder in folders]
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(own).traces)


def test_integer_ids_are_small_and_removed_rows_give_their_memory_back():
    ids = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, len(BITS))
    filled("hamming_bits", BITS[:9], ids[:9]).remove(ids[:3])  # compiles
    tracemalloc.start()
    try:
        index = filled("hamming_bits", BITS, ids)
        full = bytes_held()
        for part in np.split(ids[:18_000], 18):
            index.remove(part)
        gc.collect()
        rest = bytes_held()
    finally:
        tracemalloc.stop()
    assert 8 * len(BITS) < full - BITS.nbytes < 12 * len(BITS) + 10_000
    assert rest < full / 5


def test_single_adds_leave_few_segments():
    index = Index("hamming_bits")
    for row in BITS[:3000]:
        index.add(row)
    assert len(index._contents.segments) <= 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_neither_a_reader_nor_a_forked_child_waits_for_a_writer():
    index, has_begun, may_end = (
        filled("hamming_bits", BITS[:300]),
        threading.Event(),
        threading.Event(),
    )
    index.remove(0)

    def stall(*_):
        has_begun.set()
        may_end.wait(60)
        raise MemoryError

    def write():
        with pytest.raises(MemoryError):
            index.add(BITS[9], 1)

    writer = threading.Thread(target=write)
    with mock.patch("nearkin.serving.contents.build_segment", stall):
        writer.start()
        has_begun.wait(60)
    try:
        assert index.search(BITS[1], 1)[1] == [1]
        if (child := os.fork()) == 0:
            try:
                index.remove(2)
                os._exit(0 if index.search(BITS[1], 1)[1] == [1] and len(index) == 298 else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    finally:
        may_end.set()
        writer.join()


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ({30, 10}, "a set has none"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing value at position 1"),
        (pd.Series([1, None], dtype="Int64"), "missing value at position 1"),
    ],
)
def test_ids_that_cannot_be_matched_with_vectors_are_refused(ids, message):
    index = Index()
    with pytest.raises(ValueError, match=message):
        index.add([[0, 0], [5, 5]], ids)
    with pytest.raises(ValueError, match=message):
        index.get(ids)
    assert len(index) == 0


def test_the_repr_shows_a_type_that_has_widened():
    index = Index()
    index.add(np.ones((3, 2), np.float32))
    index.add([[0.1, 0.1]])
    assert "2 float64 values" in repr(index)
