"""Model files that are sound as zips but wrong inside."""

import io
import json
import zipfile

import numpy as np


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def read_manifest(path):
    return json.loads(read_members(path)["nearkin.json"])


def npy_bytes(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def change(path, place, value):
    """Set the manifest's entry at a dotted `place`. An array or bytes become a new member."""
    members, manifest = read_members(path), read_manifest(path)
    if isinstance(value, np.ndarray | bytes):
        members["changed.npy"] = value if isinstance(value, bytes) else npy_bytes(value)
        value = {"$": "array", "value": "changed.npy"}
    *parents, last = place.split(".")
    node = manifest
    for parent in parents:
        node = node[int(parent) if isinstance(node, list) else parent]
    node[last] = value
    write_members(path, members | {"nearkin.json": json.dumps(manifest)})
