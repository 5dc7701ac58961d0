from pathlib import Path

import matplotlib as mpl
import polars as pl
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _figures_off_screen():
    mpl.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def penguins():
    table = pl.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
    return table.drop("species"), table["species"]
