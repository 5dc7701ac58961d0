"""The container: an uncompressed zip of one JSON manifest, which comes first, and .npy arrays.

The zip's checksums find damage. With nothing compressed, a file cannot unfold to more than its
size, and each array's data starts at a multiple of 64 bytes, where it can be mapped into memory.
"""

import json
import math
import struct
import sys
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from nearkin._base import Array

MANIFEST = "nearkin.json"

_ALIGNMENT = 64
_PADDING_FIELD = 0x4B4E  # any id that zip tools do not know, and so skip
_HEADER_SIZE, _ZIP64_FIELD_SIZE = 30, 20


def is_plain(dtype: np.dtype) -> bool:
    """Whether arrays of this type are bytes that mean the same on every machine."""
    return dtype.kind in "biuMmSU" or (dtype.kind == "f" and dtype.itemsize <= 8)


def write_archive(file: BinaryIO, manifest: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write a manifest and its arrays. The same content always gives the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False, indent=1))
        for name, array in arrays.items():
            assert archive.fp is not None
            member = zipfile.ZipInfo(name)
            member.extra = _padding(
                archive.fp.tell() + _HEADER_SIZE + len(name) + _ZIP64_FIELD_SIZE
            )
            portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            with archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, portable, version=(1, 0), allow_pickle=False)


def _padding(position: int) -> bytes:
    size = -(position + 4) % _ALIGNMENT
    return struct.pack("<HH", _PADDING_FIELD, size) + bytes(size)


def is_archive(file: BinaryIO) -> bool:
    """Whether a file starts as ours do, or has been zipped again with a manifest elsewhere."""
    start = file.read(_HEADER_SIZE + len(MANIFEST))
    if start.startswith(b"PK\3\4") and MANIFEST.encode().startswith(start[_HEADER_SIZE:]):
        return True
    return zipfile.is_zipfile(file) and MANIFEST in zipfile.ZipFile(file).namelist()


class ArchiveReader:
    """The members of an open file. Damage raises whatever zipfile, json or NumPy make of it."""

    def __init__(self, file: BinaryIO) -> None:
        self._unread = file.seek(0, 2)
        try:
            self._archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise ValueError("its end is missing or unreadable") from None

    def manifest(self) -> Any:
        return json.loads(self._archive.read(self._member(MANIFEST)))

    def array(self, name: str) -> Array:
        """A member as a new C-contiguous array in this machine's byte order."""
        member = self._member(name)
        with self._archive.open(member) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the .npy format")
            shape, _, dtype = npy.read_array_header_1_0(stream)
            if not is_plain(dtype) or not dtype.itemsize:
                raise ValueError(f"{name} holds values of type {dtype}")
            # Checked before anything is allocated. Reading to the very end verifies the checksum.
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{name} is not the size that its shape {shape} needs")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        array = np.asarray(array, dtype.newbyteorder("="), order="C")
        if dtype.kind in "bU" and array.size:
            code, largest = (np.uint8, 1) if dtype.kind == "b" else (np.uint32, sys.maxunicode)
            if array.ravel().view(code).max() > largest:
                raise ValueError(f"{name} holds bytes that are no {dtype}")
        return array

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self._archive.NameToInfo:
            raise ValueError(f"{name} is missing")
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        self._unread -= member.file_size
        if self._unread < 0:
            raise ValueError("its parts add up to more than its size")
        return member
