import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsClassifierCV, LocalRegressor, plot

# Matplotlib would take these for formulas, fail to parse them, or hide them from a legend.
FIRST, SECOND, TARGET, CLASSES = "$ in, $^ out", r"\$5 or $\x$", "$a_$", ["_low", "$1-$2"]
X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=[FIRST, SECOND])
X.index = [f"${at}^$" for at in range(30)]
Y = pd.Series(CLASSES * 15, name=TARGET)
AMOUNTS = pd.Series(np.arange(30.0), name=TARGET)

# Each picture: how to draw it, the shape of its axes, and the user's words in it.
PICTURES = {
    "boundaries_by_k": (lambda: (X, Y), (3,), [FIRST, SECOND, TARGET, *CLASSES]),
    "column_weights": (lambda: ({FIRST: 1, SECOND: 0},), (), [FIRST, SECOND]),
    "decision_boundary": (lambda: (KNeighborsClassifier(), X, Y), (), [FIRST, SECOND, *CLASSES]),
    "bayes_error_bounds": (lambda: (0.0, 2), (), []),
    "error_by_k": (lambda: (KNeighborsClassifierCV(), X, Y), (), []),
    "local_fit": (lambda: (LocalRegressor(), X[[SECOND]], AMOUNTS), (), [SECOND, TARGET]),
    "neighbors": (lambda: (KNeighborsClassifier().fit(X, Y), X[3:4], X, Y), (), ["$3^$", *CLASSES]),
    "scatter_pairs": (lambda: (X, AMOUNTS), (2, 2), [FIRST, SECOND, TARGET]),
    "unit_balls": (lambda: (), (), []),
}


def words_in(figure):
    drawing = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    return {each.text for each in ElementTree.fromstring(drawing.getvalue()).iterfind(".//{*}text")}


@pytest.mark.parametrize("name", plot.__all__)
def test_it_draws_on_the_given_axes_alone_and_text_stays_text(name):
    arguments, shape, words = PICTURES[name]
    figure, settings = Figure(), mpl.rcParams.copy()
    axes = figure.subplots(*shape)
    assert np.array_equal(getattr(plot, name)(*arguments(), ax=axes), axes)
    assert not pyplot.get_fignums()
    assert mpl.rcParams == settings
    assert words_in(figure) >= set(words)


def test_text_stays_text_where_formulas_are_switched_off_and_control_codes_are_spelled_out():
    with mpl.rc_context({"text.parse_math": False}):
        figure = plot.column_weights({FIRST: 1, "a\x00b\nc\u202e": 1, "x" * 99 + "7": 1}).figure
        words = words_in(figure)
    assert words >= {FIRST, r"a\x00b c\u202e", "x" * 18 + "…" + "x" * 8 + "7"}


def test_importing_nearkin_does_not_load_matplotlib_until_plot_is_used():
    code = (
        "import sys, nearkin; assert 'matplotlib' not in sys.modules; "
        "nearkin.plot.unit_balls; assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: X.to_pandas().astype({"sex": "category"}).iloc[::-1],
        lambda X: pa.table(X),
        lambda X: [list(row) for row in X.rows()],
    ],
)
def test_any_table_with_text_and_missing_values_can_be_drawn(penguins, convert):
    X, y = convert(penguins[0]), penguins[1]
    y = y.reverse() if isinstance(X, pd.DataFrame) else y
    model = KNeighborsClassifierCV(5).fit(X, y)
    for ax in (plot.decision_boundary(model, X, y), plot.neighbors(model, X[:1], X, y)):
        assert ax.get_xlabel() in ("flipper_length_mm", "x3")


def test_a_column_that_the_model_ignores_is_not_drawn(penguins):
    X, y = penguins
    model = KNeighborsClassifierCV(5).fit(X["bill_depth_mm", "body_mass_g"], y)
    ax = plot.decision_boundary(model, X.with_columns(y), y)
    assert {ax.get_xlabel(), ax.get_ylabel()} == {"bill_depth_mm", "body_mass_g"}


def fitted():
    return KNeighborsClassifier().fit(X, Y)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.decision_boundary(LocalRegressor(), X, Y), "must be a classifier"),
        (lambda: plot.decision_boundary(X, Y, fitted()), "must be a classifier"),
        (lambda: plot.decision_boundary(fitted(), X, Y, columns=["$ in, out", 1]), "Did you mean"),
        (lambda: plot.decision_boundary(fitted(), X, Y, columns=[0]), "2 columns, not 1"),
        (lambda: plot.decision_boundary(fitted(), X, Y, columns=[0, FIRST]), "twice"),
        (lambda: plot.decision_boundary(fitted(), X[[FIRST]], Y), "X lacks column"),
        (lambda: plot.decision_boundary(fitted(), X, Y[:9]), "one target for each row"),
        (lambda: plot.decision_boundary(fitted(), X * 0, Y), "whose values vary"),
        (lambda: plot.boundaries_by_k(X, Y, range(1, 99)), "1 to 12"),
        (lambda: plot.boundaries_by_k(X, Y, model=nearkin.SVC()), "no parameter n_neighbors"),
        (lambda: plot.boundaries_by_k(X, Y, ax=Figure().subplots(2)), "needs 3"),
        (lambda: plot.scatter_pairs(X[[FIRST]], Y), "2 to 10 columns"),
        (lambda: plot.scatter_pairs(X, X), "y has 2 columns"),
        (lambda: plot.scatter_pairs(X.assign(a=np.nan), Y, columns=["a", 0]), "no values"),
        (lambda: plot.neighbors(fitted(), X[:2], X, Y), "one row"),
        (lambda: plot.neighbors(fitted(), X[:1], X[::-1], Y[::-1]), "in that order"),
        (lambda: plot.neighbors(KNeighborsClassifier(), X[:1], X, Y), "not fitted"),
        (lambda: plot.error_by_k(fitted(), X, Y), "KNeighborsClassifierCV"),
        (lambda: plot.local_fit(fitted(), X, Y), "must be a regressor"),
        (lambda: plot.local_fit(LocalRegressor(), X, AMOUNTS, level=95), "between 0 and 1"),
        (lambda: plot.column_weights(fitted()), "without weights"),
        (lambda: plot.column_weights({"a": np.nan}), "Column 'a'"),
        (lambda: plot.bayes_error_bounds(18, 2), "knn_error"),
        (lambda: plot.unit_balls([1, 0]), "above 0"),
        (lambda: plot.unit_balls(ax=Figure()), "one Matplotlib Axes"),
    ],
)
def test_a_mistake_is_named_before_a_figure_opens(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
    assert not pyplot.get_fignums()
