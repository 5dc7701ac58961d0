"""Saves and loads whole models."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import nearkin
from nearkin._atomic import AnyPath, atomic_write
from nearkin._state.errors import ModelFileError, NewerFileError, damaged
from nearkin._state.estimators import restore_model, savable_class, store_model
from nearkin._state.fields import Fields, require
from nearkin._state.json_values import decode, encode
from nearkin._typing import Array
from nearkin.storage.archive import ArchiveReader, is_archive, write_archive

FORMAT_VERSION = 1


def save(model: Any, path: AnyPath) -> None:
    """Write a fitted model or an index to one file of arrays and JSON, for any later release.

    The file contains the model's training rows. An old file at ``path`` stays whole until the new
    one is complete. A splitter or scorer is stored as a description: predictions need neither.

    Parameters
    ----------
    model : estimator or Index
        A fitted nearkin estimator, or an index. Subclasses and pipelines cannot be saved; pickle
        those. The file of an index holds none of the vectors that were removed from it.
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


def load(path: AnyPath, mmap: bool = False) -> Any:
    """Read a model that `save` or the command line wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.
    mmap : bool, default=False
        Whether to memory-map the training rows of a neighbour estimator instead of reading them.
        The file must then stay unchanged. The first search reads the rows once, to verify their
        checksum and to quantize them to 8 bits. An `Index` maps its vectors and their codes, and
        verifies them as it opens.

    Returns
    -------
    model : estimator or Index
        The fitted model, which gives the same answers as the one that was saved. A model from
        ``nearkin fit FOLDER`` holds its settings but no rows; only the command line runs it.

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
    return read_model(path, mmap)[0]


def write_model(model: Any, path: AnyPath, notes: dict[str, Any] | None = None) -> None:
    """Save a model together with notes about it, which are any plain values."""
    arrays: dict[str, Array] = {}
    manifest = {
        "format": "nearkin",
        "version": FORMAT_VERSION,
        "written_by": nearkin.__version__,
        "model": encode(store_model(model), arrays, "this model"),
        "notes": encode(notes or {}, arrays, "the notes"),
    }
    with atomic_write(path) as file:
        write_archive(file, manifest, arrays)


def read_model(path: AnyPath, mmap: bool = False) -> tuple[Any, dict[str, Any]]:
    """Return a model and its notes, which may be empty. An absent file raises OSError."""
    name = repr(os.fspath(path))
    with Path(path).open("rb") as file:
        try:
            if is_archive(file):
                return _read(file, mmap)
        except NewerFileError as unknown:
            raise NewerFileError(
                f"{name} needs a newer nearkin than {nearkin.__version__}, as it has {unknown}; "
                "upgrade nearkin"
            ) from None
        except (ImportError, MemoryError, ModelFileError, Warning):
            raise
        except Exception as error:  # the parsers and validators beneath raise many kinds
            reason = " ".join(str(error).split()) or type(error).__name__
            raise damaged(os.fspath(path), reason) from error
    raise ModelFileError(
        f"{name} is not a nearkin model file; give one written by 'nearkin fit' or nearkin.save"
    )


def _read(file: BinaryIO, mmap: bool) -> tuple[Any, dict[str, Any]]:
    archive = ArchiveReader(file, mmap)
    manifest = Fields(archive.manifest())
    version = manifest.get("version", int)
    require(manifest.get("format", str) == "nearkin" and version >= 1, "its format is unknown")
    if version > FORMAT_VERSION:
        raise NewerFileError(f"format version {version}")
    notes = decode(manifest.get("notes", dict), archive.array)
    require(isinstance(notes, dict), "its notes are malformed")
    model = _restore(Fields(decode(manifest.get("model", dict), archive.array)))
    archive.verify_mappings()
    return model, notes


def _restore(stored: Fields) -> Any:
    if not hasattr(savable_class(stored.get("class", str)), "fit"):
        return restore_model(stored)
    # Opening an `Index` must not wait for what this imports.
    from nearkin.preprocessing.extreme_warnings import already_checked

    with already_checked():  # the first fit has warned of these rows
        return restore_model(stored)
