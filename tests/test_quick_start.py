"""An `Index` does not wait for libraries that it does not need."""

import subprocess
import sys

SCRIPT = """
import sys
import numpy as np, nearkin

random = np.random.default_rng(0)
rows = (random.normal(size=(4200, 20)) @ random.normal(size=(20, 256))).astype(np.float32)
if sys.argv[1] == "build":
    index = nearkin.Index("cosine")
    index.add(rows, [f"row {at}" for at in range(len(rows))])
    index.add(rows[:1].tolist())
    index.remove("row 7")
    index.within(rows[:9], 0.1, among=["row 1"])
    nearkin.save(index, "index")
for mmap in (False, True):
    assert nearkin.load("index", mmap).search(rows[3].tolist())[1][0] == "row 3"
print(*sys.modules)
"""
NEVER = {"sklearn", "narwhals", "pandas", "polars", "pyarrow", "joblib", "faiss", "scipy.sparse"}
NOT_TO_ANSWER = {"scipy.linalg", "threadpoolctl", "numba.np.linalg"}


def test_an_index_imports_only_what_it_needs(tmp_path):
    def imported(step):
        command = [sys.executable, "-c", SCRIPT, step]
        return set(subprocess.check_output(command, cwd=tmp_path, encoding="utf-8").split())

    assert not imported("build") & NEVER
    assert not imported("answer") & (NEVER | NOT_TO_ANSWER)  # its kernels are cached by now
