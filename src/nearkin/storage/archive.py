"""The container: an uncompressed zip of one JSON manifest, which comes first, and .npy arrays.

The zip's checksums find damage. With nothing compressed, a file cannot expand to more than its
size, and each array's data starts at a multiple of 64 bytes, where it can be mapped into memory.
"""

import json
import math
import mmap
import struct
import sys
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from zlib_ng.zlib_ng import crc32  # several times as fast as zlib's

from nearkin._jit.threads import chunk_slices
from nearkin._state.errors import damaged
from nearkin._state.json_values import is_plain
from nearkin._typing import Array
from nearkin.search.mapped import UnverifiedMmap

MANIFEST = "nearkin.json"

_ALIGNMENT = 64
_PADDING_FIELD = 0x4B4E  # any id that zip tools do not know, and so skip
_HEADER_SIZE, _ZIP64_FIELD_SIZE = 30, 20
_BYTES_PER_STEP = 1 << 18  # what was just read is still in the CPU's cache for its checksum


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
    """Return a zip extra field that aligns the data after it, if the field starts at `position`."""
    size = -(position + 4) % _ALIGNMENT
    return struct.pack("<HH", _PADDING_FIELD, size) + bytes(size)


def is_archive(file: BinaryIO) -> bool:
    """Return whether a file starts with the manifest, or was zipped again with it elsewhere."""
    start = file.read(_HEADER_SIZE + len(MANIFEST))
    if start.startswith(b"PK\3\4") and MANIFEST.encode().startswith(start[_HEADER_SIZE:]):
        return True
    return zipfile.is_zipfile(file) and MANIFEST in zipfile.ZipFile(file).namelist()


class ArchiveReader:
    """Reads the members of an open file, and memory-maps numeric matrices if asked to.

    Damage raises whichever error zipfile, json or NumPy gives.
    """

    def __init__(self, file: BinaryIO, map_matrices: bool = False) -> None:
        self._file, self._map_matrices = file, map_matrices
        self._mappings: list[UnverifiedMmap] = []
        self._bytes_left = file.seek(0, 2)
        try:
            self._archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise ValueError("its end is missing or unreadable") from None

    def manifest(self) -> Any:
        return json.loads(self._archive.read(self._member(MANIFEST)))

    def array(self, name: str) -> Array:
        """Return a member as a C-contiguous array in this machine's byte order."""
        member = self._member(name)
        with self._archive.open(member) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise ValueError(f"{name} is not in version 1.0 of the .npy format")
            shape, is_fortran_order, dtype = npy.read_array_header_1_0(stream)
            if not is_plain(dtype) or not dtype.itemsize:
                raise ValueError(f"{name} holds values of type {dtype}")
            size = member.file_size - stream.tell()
        if math.prod(shape) * dtype.itemsize != size:  # checked before anything is allocated
            raise ValueError(f"{name} is not the size that its shape {shape} needs")
        is_matrix = len(shape) == 2 and min(shape) > 0 and dtype.kind in "iuf"
        if self._map_matrices and is_matrix and dtype.isnative and not is_fortran_order:
            return self._mapped(member, shape, dtype)
        values = self._read_values(member, size)
        array = np.ndarray(shape, dtype, values, order="F" if is_fortran_order else "C")
        array = np.asarray(array, dtype.newbyteorder("="), order="C")
        if dtype.kind in "bU" and array.size:
            code, largest = (np.uint8, 1) if dtype.kind == "b" else (np.uint32, sys.maxunicode)
            if array.ravel().view(code).max() > largest:
                raise ValueError(f"{name} holds bytes that are no {dtype} values")
        return array

    def verify_mappings(self) -> None:
        """Verify the checksums of the mapped arrays that no searcher will verify on first use."""
        for mapping in self._mappings:
            if not mapping.is_check_deferred:
                mapping.verify()

    def _start(self, member: zipfile.ZipInfo) -> int:
        """Return where a member's content starts in the file."""
        self._file.seek(member.header_offset + _HEADER_SIZE - 4)
        return member.header_offset + _HEADER_SIZE + sum(struct.unpack("<HH", self._file.read(4)))

    def _read_values(self, member: zipfile.ZipInfo, size: int) -> Array:
        """Read a member's last `size` bytes straight into aligned memory, and verify all of it."""
        self._file.seek(self._start(member))
        crc = crc32(self._file.read(member.file_size - size))
        room = np.empty(size + _ALIGNMENT, np.uint8)
        values = room[-room.ctypes.data % _ALIGNMENT :][:size]
        for block in chunk_slices(size, _BYTES_PER_STEP):
            part = values[block].data
            if self._file.readinto(part) != len(part):  # type: ignore[attr-defined]
                raise ValueError(f"{member.filename} ends early")
            crc = crc32(part, crc)
        if crc != member.CRC:
            raise ValueError(f"{member.filename} fails its CRC checksum")
        return values

    def _mapped(self, member: zipfile.ZipInfo, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Return a member as a memory-mapped array, whose checksum is verified later."""
        mapping = UnverifiedMmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        start = self._start(member)
        stop, name = start + member.file_size, self._file.name

        def checksum(mapping: UnverifiedMmap) -> None:
            content, crc = memoryview(mapping)[start:stop], 0
            for block in chunk_slices(len(content), _BYTES_PER_STEP):
                crc = crc32(content[block], crc)
            if crc != member.CRC:
                raise damaged(name, f"{member.filename} fails its checksum")

        mapping.check = checksum
        self._mappings.append(mapping)
        return np.ndarray(shape, dtype, mapping, stop - math.prod(shape) * dtype.itemsize)

    def _member(self, name: str) -> zipfile.ZipInfo:
        """Return a member's entry, and check that the members read so far fit in the file."""
        if name not in self._archive.NameToInfo:
            raise ValueError(f"{name} is missing")
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED or member.compress_size != member.file_size:
            raise ValueError(f"{name} is compressed")
        self._bytes_left -= member.file_size
        if self._bytes_left < 0:
            raise ValueError("its parts add up to more than its size")
        return member
