import subprocess
import sys

import numba
import pytest

from nearkin._jit import cache

# Each kernel is looked up in the cache once, whether it is then loaded or compiled.
SERVER = """
import numpy as np, nearkin
from nearkin._jit.cache import KernelCache
from nearkin.cli import main

assert main(["compile", "--metric", "cosine", "--metric", "hamming_bits"]) == 0
def refuse(self, signature, context):
    raise SystemExit(f"{self._function.__name__}{signature} was left out")
KernelCache.load_overload = refuse

random = np.random.default_rng(1)
for metric, n_rows in [("cosine", 7), ("cosine", 900), ("cosine", 7000), ("hamming_bits", 900)]:
    rows = (random.normal(size=(n_rows, 30)) @ random.normal(size=(30, 384))).astype(np.float32)
    rows = rows if metric == "cosine" else np.packbits(rows > 0, axis=1)
    ids = random.permutation(n_rows) * 7
    built = nearkin.Index(metric)
    built.add(rows, ids)
    nearkin.save(built, f"{metric}{n_rows}")
    for index in built, *(nearkin.load(f"{metric}{n_rows}", mmap) for mmap in (False, True)):
        for step in range(3):
            for queries in rows[0], rows[:2], rows[:300]:
                for among in None, ids[:5], ids[::2]:
                    for k in 1, 10, 500:
                        index.search(queries, k, among=among)
                    index.within(queries, 0.5, among=among)
            index.add(rows[: 1 + 150 * step], ids[: 1 + 150 * step] + 1)
            index.remove(ids[step])
"""


def test_a_server_needs_no_other_kernel(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SERVER], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Kernels compiled" in done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--metric cosin", "Did you mean 'cosine'"),
        ("--type int4", "int4"),
        ("--width 0", "--width"),
    ],
)
def test_a_wrong_flag_is_refused(run, flags, message):
    assert message in run("compile", *flags.split()).refusal


def test_a_cache_folder_that_cannot_be_written_is_an_error(run, write, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", write("a file"))
    assert "NUMBA_CACHE_DIR is a file" in run("compile").refusal
    monkeypatch.setattr(cache, "_is_writable", lambda folder: False)
    assert "No cache folder" in run("compile").refusal
