import io
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import StandardScaler

from nearkin import TableEncoder, load, save
from nearkin.storage import (
    ModelFileError,
    NewerFileError,
    UnsavableModelError,
    read_model,
    write_model,
)
from tests.storage.tampering import change, npy_bytes, read_members, write_members

TABLE = pl.DataFrame({"age": [20, None, 45], "town": ["Ayr", "Ely", None]})


@pytest.fixture
def path(tmp_path):
    save(TableEncoder().fit(TABLE), tmp_path / "model.nearkin")
    return tmp_path / "model.nearkin"


def refusal(path, error=ModelFileError):
    with pytest.raises(error) as caught:
        load(path)
    message = str(caught.value)
    assert path.name in message
    assert "\n" not in message
    return message


def test_notes_travel_with_the_model(path):
    assert read_model(path)[1] == {}
    notes = {"target": "price", "kinds": {"age": "number"}, "error": [0.25, float("inf")]}
    write_model(load(path), str(path), notes)
    model, loaded_notes = read_model(str(path))
    assert loaded_notes == notes
    assert_array_equal(model.transform(TABLE), TableEncoder().fit_transform(TABLE))


def test_an_encoder_keeps_its_output_setting_and_odd_column_names(path):
    frame = pd.DataFrame({1: [1.0, 5.0], "b": pd.Categorical([7, 8])})
    save(TableEncoder().set_output(transform="pandas").fit(frame), path)
    loaded = load(path)
    assert list(loaded.transform(frame.iloc[:, ::-1].astype(int))) == ["1", "b=7", "b=8"]
    assert not hasattr(loaded, "feature_names_in_")


def test_saving_again_gives_the_same_bytes(path):
    before = path.read_bytes()
    save(load(path), path)
    assert path.read_bytes() == before


def test_arrays_lie_aligned_and_uncompressed_for_memory_maps(path):
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        members = archive.infolist()[1:]
        assert members
        for member in members:
            lengths = struct.unpack_from("<HH", content, member.header_offset + 26)
            end = member.header_offset + 30 + sum(lengths) + member.file_size
            array = arrays[member.filename]
            assert (end - array.nbytes) % 64 == 0
            assert content[end - array.nbytes : end] == array.tobytes()


class Subclass(TableEncoder):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TableEncoder(), "not fitted"),
        (StandardScaler().fit([[1]]), "nearkin's own"),
        (Subclass().fit([[1]]), "subclasses"),
        ("model.nearkin", r"save\(model, path\)"),
        (TableEncoder().fit([[1]]).set_params(scaling=len), "'scaling': it holds a function"),
    ],
)
def test_a_refused_model_leaves_the_old_file(path, model, message):
    before = path.read_bytes()
    with pytest.raises(UnsavableModelError, match=message):
        save(model, path)
    assert path.read_bytes() == before


def test_an_absent_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")


def npz_bytes():
    buffer = io.BytesIO()
    np.savez(buffer, rows=np.ones(3))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2\n", pickle.dumps(TableEncoder()), npz_bytes()],
    ids=["empty", "csv", "pickle", "npz"],
)
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    assert "is not a nearkin model file" in refusal(path)


def test_a_file_cut_off_anywhere_is_refused(path):
    content = path.read_bytes()
    for size in range(4, len(content), 7):
        path.write_bytes(content[:size])
        assert "damaged or cut off" in refusal(path)


def test_a_changed_bit_is_refused_or_changes_nothing(path):
    content, expected = path.read_bytes(), load(path).transform(TABLE)
    rng, refused = np.random.default_rng(0), 0
    for position in range(0, len(content), 3):
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = load(path)
        except ModelFileError:
            refused += 1
        else:  # a zip has padding and timestamps that nothing reads
            assert_array_equal(loaded.transform(TABLE), expected)
    assert refused > len(content) / 6


def test_damage_at_the_end_of_a_long_array_is_found(path):
    numbers = np.arange(200_000.0)
    write_model(load(path), path, {"numbers": numbers})
    path.write_bytes(path.read_bytes().replace(numbers[-2:].tobytes(), bytes(16)))
    assert "CRC" in refusal(path)


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        ("version", 2, "format version 2"),
        ("model.class", "Forest", "class 'Forest'"),
        ("model.class", "pathlib.Path", "class 'pathlib.Path'"),
        ("model.arguments.clip", True, "argument 'clip'"),
        ("model.arguments.scaling", {"$": "set", "value": []}, "form 'set'"),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(path, place, value, named):
    change(path, place, value)
    assert f"{named}; upgrade nearkin" in refusal(path, NewerFileError)


def test_further_fields_are_ignored_and_absent_arguments_take_their_defaults(path):
    change(path, "model.state.later", 1)
    change(path, "model.arguments", {})
    assert_array_equal(load(path).transform(TABLE), TableEncoder().fit_transform(TABLE))


def with_shape(shape):
    return npy_bytes(np.ones(2)).replace(b"(2,), }".ljust(30), f"{shape}, }}".encode().ljust(30))


@pytest.mark.parametrize(
    ("place", "value", "reason"),
    [
        ("version", "1", "'version' is missing or of the wrong type"),
        ("format", "other", "format is unknown"),
        ("model.state", [], "'state' is missing"),
        ("model.state.center", None, "'center' is missing"),
        ("model.state.center", {"$": "array", "value": "../x"}, "../x is missing"),
        ("model.state.center", np.ones(3), "wrong shape"),
        ("model.state.center", np.ones((2, 1)), "wrong shape"),
        ("model.state.center", np.array(["1", "2"]), "wrong type"),
        ("model.state.center", np.array([1, np.nan]), "not all finite"),
        ("model.state.center", with_shape((10**15,)), "not the size that its shape"),
        ("model.state.spread", np.zeros(2), "not positive"),
        ("model.state.marks_gaps", np.array([0, 7], np.uint8).view(bool), "no bool"),
        ("model.state.kinds", ["number"], "'kinds' has 1 items, not 2"),
        ("model.state.kinds", ["number", "number"], "'categories' has 1 items, not 0"),
        ("model.state.names", ["a", "a"], "same name"),
        ("model.state.names", ["a", 1], "wrong item"),
        ("notes.text", np.array([2**31], np.uint32).view("U1"), "no <U1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_content_is_refused(path, place, value, reason):
    change(path, place, value)
    assert reason in refusal(path)


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_array_is_never_unpickled(path):
    trace = path.with_name("trace")
    change(path, "model.state.center", np.array([MakesAFile(trace)]))
    assert "values of type object" in refusal(path)
    assert not trace.exists()


def test_a_file_cannot_unfold_to_more_than_its_size(path):
    original = read_members(path)
    change(path, "notes.first", np.ones(10_000))
    change(path, "notes.again", {"$": "array", "value": "changed.npy"})
    assert "more than its size" in refusal(path)
    write_members(path, original, zipfile.ZIP_DEFLATED)
    assert "is compressed" in refusal(path)


def test_a_file_zipped_again_in_another_order_loads(path):
    write_members(path, dict(reversed(read_members(path).items())))
    assert_array_equal(load(path).transform(TABLE), TableEncoder().fit_transform(TABLE))
