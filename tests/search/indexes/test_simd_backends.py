"""The screens on every path that this CPU can run. The others are skipped, and only compiled."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from nearkin import NearkinWarning
from nearkin._jit import cpu_dispatch, int8_tiles
from nearkin._jit.compile import read_only
from nearkin.metrics.norms import norm_of_order
from nearkin.search.collector import nearest_collector, sorted_nearest
from nearkin.search.indexes.scan.index import ScanIndex
from tests import emulated_vnni
from tests import naive_search as naive


@pytest.fixture(params=int8_tiles.INSTRUCTIONS, ids=lambda backend: backend.__name__)
def backend(request):
    if request.param not in map(type, cpu_dispatch.available_backends()):
        pytest.skip(f"not run: this CPU has no {request.param.__name__}")
    return request.param()


def assert_scan_is_exact(backend, p):
    for seed, kind in enumerate(naive.TABLES):
        for n_columns in (3, 64, 203):
            rows, queries = naive.table(kind, seed, 450, n_columns)
            found = nearest_collector(len(queries), 6)
            scan = ScanIndex(rows.copy(), norm_of_order(p), threads=1, backend=backend)
            measured = scan.collect(read_only(queries), found)
            naive.assert_nearest(sorted_nearest(found), naive.distances(queries, rows, p))
            assert kind != "gaussian" or measured < len(queries) * len(rows) / 5


def test_tiles_match_numpy(backend):
    assert cpu_dispatch.dot_and_nibble_tiles_are_right(backend)
    assert cpu_dispatch.dot_tile_is_right(backend)
    assert cpu_dispatch.abs_diff_tiles_are_right(backend)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_scan_is_exact(backend, p):
    assert_scan_is_exact(backend, p)


def test_the_vnni_codes_and_tile_with_the_instruction_emulated(monkeypatch):
    backend = emulated_vnni.install(monkeypatch)
    assert cpu_dispatch.dot_tile_is_right(backend)
    assert_scan_is_exact(backend, 2)


def test_a_path_that_miscounts_is_stepped_over(monkeypatch):
    monkeypatch.setattr(
        cpu_dispatch, "available_backends", lambda: [int8_tiles.Avx2(), int8_tiles.Portable()]
    )
    with pytest.warns(NearkinWarning, match="Avx2 vector path gave a wrong result"):
        chosen = cpu_dispatch.best_backend(lambda backend: isinstance(backend, int8_tiles.Portable))
    assert isinstance(chosen, int8_tiles.Portable)


COMPILE_ONLY = """
import numba
from nearkin._jit import cpu_dispatch
best = cpu_dispatch.available_backends()[0]
print(type(best).__name__)
ints, longs, members = numba.int32[:, ::1], numba.int64[:, ::1], numba.int64[::1]
for kernel, arrays in (
    (cpu_dispatch.dot_twice, (ints, ints, members, ints)),
    (cpu_dispatch.sum_and_max_diffs, (longs, longs, members, ints, ints)),
):
    kernel.compile((numba.typeof(best), *arrays))
    print(*kernel.inspect_asm().values())
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 compiler")
@pytest.mark.parametrize(
    ("cpu", "features", "expected"),
    [
        ("cascadelake", "+avx512f,+avx512bw,+avx512vnni", ["Avx512Vnni", "vpdpbusd", "vpsadbw"]),
        ("skylake-avx512", "+avx512f,+avx512bw", ["Avx512\n", "vpmaddubsw", "zmm"]),
        ("haswell", "+avx2", ["Avx2", "vpmaddubsw", "vpsadbw"]),
        ("x86-64", "", ["Portable", "pmullw", "pmaxub"]),
    ],
)
def test_each_path_compiles_to_its_instructions(cpu, features, expected, tmp_path):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", COMPILE_ONLY], env=environment, text=True
    )
    assert [word for word in expected if word not in output] == []
