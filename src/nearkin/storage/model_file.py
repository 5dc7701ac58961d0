"""Saving and loading whole models."""

import os
from inspect import signature
from pathlib import Path
from typing import Any, BinaryIO

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import nearkin
from nearkin._base import Array
from nearkin.storage.archive import ArchiveReader, is_archive, write_archive
from nearkin.storage.atomic import AnyPath, atomic_write
from nearkin.storage.errors import ModelFileError, NewerFileError, UnsavableModelError
from nearkin.storage.fields import Fields, require
from nearkin.storage.forms import DESCRIBED_ARGUMENTS, FORMS
from nearkin.storage.values import decode, describe, encode

FORMAT_VERSION = 1


def save(model: Any, path: AnyPath) -> None:
    """Write a fitted model to one file of arrays and JSON, which all later releases can load.

    The file contains the model's training rows. An old file at `path` stays whole until the new
    one is complete. A splitter or scorer is stored as a description: predictions need neither.

    Parameters
    ----------
    model : estimator
        A fitted estimator of nearkin's.
    path : str or path-like
        Where to write. By convention the name ends in ``.nearkin``.

    Raises
    ------
    ValueError
        If the model is not fitted, is not nearkin's, or has a function as an argument.

    Examples
    --------
    >>> import nearkin
    >>> encoder = nearkin.TableEncoder().fit([[1.0], [2.0], [3.0]])
    >>> nearkin.save(encoder, "encoder.nearkin")
    >>> nearkin.load("encoder.nearkin").transform([[4.0]])
    array([[2.]])
    """
    write_model(model, path)


def load(path: AnyPath) -> Any:
    """Read a model that `save` or the command line wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    model : estimator
        Fitted, and giving the same answers as the one that was saved.

    Raises
    ------
    ValueError
        If the file is not a model file, is damaged, or needs a later release.

    Examples
    --------
    >>> import nearkin
    >>> nearkin.save(nearkin.TableEncoder("robust").fit([[1.0], [2.0]]), "encoder.nearkin")
    >>> nearkin.load("encoder.nearkin")
    TableEncoder(scaling='robust')
    """
    return read_model(path)[0]


def write_model(model: Any, path: AnyPath, notes: dict[str, Any] | None = None) -> None:
    """Save a model together with notes about it, which are any plain values."""
    arrays: dict[str, Array] = {}
    manifest = {
        "format": "nearkin",
        "version": FORMAT_VERSION,
        "written_by": nearkin.__version__,
        "model": _encode_model(model, arrays),
        "notes": encode(notes or {}, arrays, "the notes"),
    }
    with atomic_write(path) as file:
        write_archive(file, manifest, arrays)


def read_model(path: AnyPath) -> tuple[Any, dict[str, Any]]:
    """A model and its notes, which are empty if it has none. An absent file raises OSError."""
    name = repr(os.fspath(path))
    with Path(path).open("rb") as file:
        try:
            if is_archive(file):
                return _read(file)
        except NewerFileError as unknown:
            raise NewerFileError(
                f"{name} needs a newer nearkin than {nearkin.__version__}, as it has {unknown}; "
                "upgrade nearkin"
            ) from None
        except (MemoryError, Warning):
            raise
        except Exception as error:  # the parsers and validators beneath raise many kinds
            reason = " ".join(str(error).split()) or type(error).__name__
            raise ModelFileError(
                f"{name} is damaged or cut off ({reason[:200]}); copy it again or fit a new model"
            ) from error
    raise ModelFileError(
        f"{name} is not a nearkin model file; give one written by 'nearkin fit' or nearkin.save"
    )


def _encode_model(model: Any, arrays: dict[str, Array]) -> dict[str, Any]:
    name = next((name for name, form in FORMS.items() if form.model_class is type(model)), None)
    if name is None:
        raise UnsavableModelError(
            f"Cannot save a {type(model).__module__}.{type(model).__name__}: save(model, path) "
            "takes nearkin's own estimators, not their subclasses or pipelines; pickle those"
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise UnsavableModelError(f"Cannot save this {name}: it is not fitted; call fit") from None
    arguments = {
        argument: _encode_argument(argument, value, arrays)
        for argument, value in model.get_params(deep=False).items()
    }
    state = {
        field: encode(value, arrays, f"the model's {field}")
        for field, value in FORMS[name].store(model).items()
    }
    return {"class": name, "arguments": arguments, "state": state}


def _encode_argument(argument: str, value: Any, arrays: dict[str, Array]) -> Any:
    try:
        return encode(value, arrays, f"the argument {argument!r}")
    except UnsavableModelError:
        if argument not in DESCRIBED_ARGUMENTS:
            raise
        return encode(describe(argument, value), arrays, argument)


def _read(file: BinaryIO) -> tuple[Any, dict[str, Any]]:
    archive = ArchiveReader(file)
    manifest = Fields(archive.manifest())
    version = manifest.get("version", int)
    require(manifest.get("format", str) == "nearkin" and version >= 1, "its format is unknown")
    if version > FORMAT_VERSION:
        raise NewerFileError(f"format version {version}")
    notes = decode(manifest.get("notes", dict), archive.array)
    require(isinstance(notes, dict), "its notes are malformed")
    return _restore_model(Fields(decode(manifest.get("model", dict), archive.array))), notes


def _restore_model(stored: Fields) -> Any:
    name, arguments = stored.get("class", str), stored.get("arguments", dict)
    if name not in FORMS:
        raise NewerFileError(f"a model of the class {name!r}")
    form = FORMS[name]
    if unknown := arguments.keys() - signature(form.model_class).parameters:
        raise NewerFileError(f"a {name} with the argument {min(unknown)!r}")
    model = form.model_class(**arguments)
    form.restore(model, stored.part("state"))
    return model
