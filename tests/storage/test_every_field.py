"""Whatever is wrong with any one field of any model's file, it is refused or does no harm."""

import io
import warnings

import numpy as np
import pytest

import nearkin
from nearkin.storage import ModelFileError
from tests.storage.cases import CASES, FIXTURES, answers
from tests.storage.tampering import change, read_manifest, read_members


def places(node, place):
    """The dotted place of each array and each number in a manifest."""
    if isinstance(node, dict) and "$" in node:
        if node["$"] == "array":
            yield place, node["value"]
    elif isinstance(node, dict):
        for key, item in node.items():
            if key != "results":  # a record of the tuning, which no answer depends on
                yield from places(item, f"{place}.{key}")
    elif isinstance(node, list):
        if node and isinstance(node[0], dict):
            yield from places(node[0], f"{place}.0")
    elif type(node) in (int, float):
        yield place, node


def spoilt(value):
    if not isinstance(value, np.ndarray):
        return [-1, "text"]
    wrong = [value[:-1], value[..., None]] if value.ndim else []
    if value.ndim > 1:
        wrong.append(value[:, :-1])
    if value.dtype.kind == "i":
        wrong += [np.full(value.shape, -(2**40)), np.full(value.shape, 2**40)]
    if value.dtype.kind == "f":
        wrong += [np.full_like(value, np.nan), np.full_like(value, np.inf)]
    return wrong


@pytest.mark.parametrize("name", [*CASES, "graph", "rich-table"])
def test_a_spoilt_field_is_refused_or_gives_finite_answers(tmp_path, name):
    fixture, path = FIXTURES / f"{name}.nearkin", tmp_path / "model"
    members, shape = read_members(fixture), answers(nearkin.load(fixture)).shape
    n_refused, harmful = 0, []
    for place, value in places(read_manifest(fixture)["model"]["state"], "model.state"):
        for wrong in spoilt(np.load(io.BytesIO(members[value])) if value in members else value):
            path.write_bytes(fixture.read_bytes())
            change(path, place, wrong)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    model = nearkin.load(path)
                except ModelFileError:
                    n_refused += 1
                    continue
                try:
                    answer = answers(model)
                    # Fewer rows make a smaller model, and a graph has a column for each.
                    is_sound = len(answer) == shape[0] and np.isfinite(answer).all()
                except ValueError as error:  # fewer columns make a model of other queries
                    is_sound = "features" in str(error)
            if not is_sound:
                harmful.append((place, np.shape(wrong), np.ravel(wrong)[:1]))
    assert n_refused
    assert harmful == []


@pytest.mark.parametrize("name", CASES)
def test_a_cut_off_damaged_or_newer_file_is_refused(tmp_path, name):
    content, path = (FIXTURES / f"{name}.nearkin").read_bytes(), tmp_path / "model"
    last_array = content.rindex(b"\x93NUMPY") + 128
    first_array = content.index(b"\x93NUMPY") + 128
    flipped = [
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for at in (100, first_array, last_array)
    ]
    for wrong in (content[:-1], content[: len(content) // 2], *flipped):
        path.write_bytes(wrong)
        with pytest.raises(ValueError, match="damaged or cut off"):
            nearkin.load(path)
    path.write_bytes(content)
    change(path, "version", 2)
    with pytest.raises(ValueError, match="needs a newer nearkin"):
        nearkin.load(path)
