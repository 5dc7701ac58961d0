"""No two labels of a plot overlap, as measured by the renderer that draws them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier

from nearkin import KNeighborsRegressorCV, plot

RANDOM = np.random.default_rng(0)
START = pd.Timestamp("2021-02-03")
X = pd.DataFrame(
    {
        "longitude": -121.4712 + RANDOM.random(120) / 100,
        "parcel": 5.26e11 + RANDOM.random(120) * 1e9,
        "price": RANDOM.random(120) * 9e4,
        "month": START + pd.to_timedelta(RANDOM.integers(0, 400, 120), unit="D"),
        "day": START + pd.to_timedelta(RANDOM.integers(0, 20, 120), unit="D"),
        "hour": START + pd.to_timedelta(RANDOM.integers(0, 900, 120), unit="min"),
        "district": [f"The district of {at % 40}" for at in range(120)],
        "size": ["WWWWWW", "MMMMMM"] * 60,
    }
)
Y = RANDOM.choice(["a", "b"], 120)


def shown_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    return [tick.label1 for tick in ticks if tick.label1.get_visible()]


def overlaps(figure):
    FigureCanvasAgg(figure).draw()
    axes = [axis for ax in figure.axes if ax.axison for axis in (ax.xaxis, ax.yaxis)]
    texts = [text for axis in axes for text in (*shown_labels(axis), axis.label, axis.offsetText)]
    boxes = [(each.get_text(), each.get_window_extent()) for each in texts if each.get_visible()]
    pairs = combinations([each for each in boxes if each[0]], 2)
    return [(a, b) for (a, first), (b, second) in pairs if first.overlaps(second)]


@pytest.mark.parametrize(
    "columns",
    [["longitude", "parcel", "price"], ["month", "day", "hour"], ["district", "size", "parcel"]],
)
def test_labels_fit_in_the_small_panels_of_the_report(columns):
    figure = Figure((4.8, 4.9), layout="constrained")
    axes = plot.scatter_pairs(X, Y, columns=columns, ax=figure.subplots(3, 3))
    assert overlaps(figure) == []
    assert all(shown_labels(ax.xaxis) for ax in axes[-1])


@pytest.mark.parametrize("column", ["longitude", "day", "district"])
def test_labels_follow_the_size_of_the_figure(column):
    figure, counts = Figure(layout="constrained"), []
    columns = [column, "district" if column == "day" else "day"]
    ax = plot.decision_boundary(DummyClassifier(), X, Y, columns=columns, ax=figure.subplots())
    for size in [(10, 6), (2.2, 2.5)]:
        figure.set_size_inches(size)
        assert overlaps(figure) == []
        counts.append(len(shown_labels(ax.xaxis)))
    assert counts[0] > counts[1] >= 1


def test_numbers_of_neighbours_that_lie_close_on_a_log_scale_fit():
    figure, model = Figure((4.8, 3.7), layout="constrained"), KNeighborsRegressorCV([1, 50, 51, 52])
    plot.error_by_k(model, X[["price"]], X["longitude"], ax=figure.subplots())
    assert overlaps(figure) == []
