"""What works with no extra, although the tests' own environment has pandas, PyArrow and more."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"

SCRIPT = """
import sys
from importlib.machinery import PathFinder

class WithoutExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        is_absent = name in ("dask", "distributed", "faiss", "imblearn", "pandas", "pyarrow")
        return None if is_absent else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutExtras

import nearkin, polars as pl
from nearkin.cli import main

table, new = sys.argv[1:]
assert not main(["fit", table, "--target", "species", "--model", "knn", "-k", "3", "-o", "model"])
assert not main(["predict", "model", new, "--explain", "3", "-o", "answers.parquet"])
print(pl.read_parquet("answers.parquet")["case_1_target"].to_list())

penguins = pl.read_csv(table)
X, y = penguins.drop("species"), penguins["species"]
model = nearkin.KNeighborsClassifierCV([3], metric="euclidean").fit(X, y)
nearkin.plot.decision_boundary(model, X, y)
"""


def test_fitting_explaining_and_plotting_need_no_extra(tmp_path):
    tables = [EXAMPLES / "penguins.csv", EXAMPLES / "new-penguins.csv"]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *tables], cwd=tmp_path, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    assert "['Adelie', 'Gentoo', 'Chinstrap', 'Gentoo']" in done.stdout
