"""What is drawn is read back from the axes, and held against scikit-learn or a formula."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from sklearn import neighbors as reference
from sklearn.model_selection import KFold, validation_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import nearkin
from nearkin import plot


def blobs(n_columns=2, n_classes=3, n_rows=90):
    random = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    return random.normal(size=(n_rows, n_columns)) + 2 * random.random((n_classes, n_columns))[y], y


def by_label(ax):
    return {artist.get_label(): artist for artist in ax.get_children()}


def shading(ax, legend):
    """The middles of some cells, and the class that the legend gives to the colour of each."""
    (image,) = ax.images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    up, across = np.random.default_rng(0).integers(len(pixels), size=(2, 500))
    shares = (np.column_stack([across, up]) + 0.5) / len(pixels)
    names = {to_rgb(line.get_color()): line.get_label() for line in legend.legend_handles}
    shown = [names[tuple(color[:3])] for color in pixels[up, across].tolist()]
    assert image.origin == "lower"
    return (left, bottom) + shares * (right - left, top - bottom), shown


def dots(ax):
    parts = [each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)]
    return sorted(map(tuple, np.concatenate(parts).tolist()))


def test_a_fitted_model_is_cut_at_the_medians_of_its_other_columns():
    X, y = blobs(n_columns=3, n_rows=91)
    ax = plot.decision_boundary(nearkin.KNeighborsClassifier(1).fit(X, y), X, y, columns=[2, 0])
    cells, shown = shading(ax, ax.get_legend())
    rows = np.column_stack([cells[:, 1], np.full(500, np.median(X[:, 1])), cells[:, 0]])
    assert shown == list(map(str, reference.KNeighborsClassifier(1).fit(X, y).predict(rows)))
    assert "other column" in ax.get_title("left")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x2", "x0")
    assert dots(ax) == sorted(map(tuple, X[:, [2, 0]].tolist()))


def test_a_model_that_is_not_fitted_learns_from_the_two_columns_and_stays_as_it_was():
    (X, y), model = blobs(n_columns=4), nearkin.KNeighborsClassifier(1)
    ax = plot.decision_boundary(model, X, y, columns=[1, 3])
    cells, shown = shading(ax, ax.get_legend())
    expected = reference.KNeighborsClassifier(1).fit(X[:, [1, 3]], y).predict(cells)
    assert shown == list(map(str, expected))
    assert not hasattr(model, "classes_")
    assert not ax.get_title("left")


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_category_is_a_strip_under_its_name(frame):
    X = frame({"town": ["Ely", "Ayr", "Rye"] * 10, "size": np.arange(30.0), "new": [True] * 30})
    y = ["in Ely", "in Ayr", "in Rye"] * 10
    model = nearkin.KNeighborsClassifierCV(1).fit(X, y)
    ax = plot.decision_boundary(model, X, y, columns=["size", "town"])
    cells, shown = shading(ax, ax.get_legend())
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert shown == [f"in {names[round(height)]}" for height in cells[:, 1]]


def test_each_panel_has_its_own_k():
    X, y = blobs(n_classes=2)
    X[:, 1] *= 1000
    axes = plot.boundaries_by_k(X, y, [1, 3, 9, 15, 31], columns=[0, 1])
    assert len(axes[0].figure.axes) == 5
    for ax, k in zip(axes, [1, 3, 9, 15, 31], strict=True):
        cells, shown = shading(ax, axes[2].get_legend())
        oracle = make_pipeline(StandardScaler(), reference.KNeighborsClassifier(k)).fit(X, y)
        assert shown == list(map(str, oracle.predict(cells)))
        assert ax.get_title("left") == f"K = {k}"


@pytest.mark.parametrize(
    ("kind", "scoring", "perfect"),
    [("Classifier", None, 1), ("Regressor", None, 1), ("Regressor", "neg_mean_absolute_error", 0)],
)
def test_the_errors_by_k_are_scikit_learns(kind, scoring, perfect):
    (X, y), ks, folds = blobs(n_classes=2), [1, 3, 9], KFold(3)
    model = getattr(nearkin, f"KNeighbors{kind}CV")(
        ks[::-1], scaling=None, cv=folds, scoring=scoring
    )
    lines = by_label(plot.error_by_k(model.fit(X, y), X, y))
    best, everything = model.best_params_, [(np.arange(90), np.arange(90))]
    for weights in ("uniform", "distance"):
        oracle = getattr(reference, f"KNeighbors{kind}")(weights=weights, metric=best["metric"])
        for part, cv in (("validation", folds), ("training", everything)):
            scores = validation_curve(
                oracle, X, y, param_name="n_neighbors", param_range=ks, cv=cv, scoring=scoring
            )[1]
            drawn = lines[f"{part}, {weights} weights"].get_xydata()
            np.testing.assert_allclose(drawn.T, [ks, perfect - scores.mean(axis=1)], atol=1e-12)
    ring = lines[f"chosen: K = {best['n_neighbors']}"].get_xydata()
    np.testing.assert_allclose(ring, [[best["n_neighbors"], perfect - model.best_score_]])


def test_errors_by_k_with_all_rows_and_parameters_of_a_distance_that_lost():
    X, y = blobs()
    model = nearkin.KNeighborsClassifierCV(
        [5, "all"], weights="uniform", metric=["euclidean", "seuclidean"],
        metric_params={"V": np.array([1e-9, 1e9])},
    )  # fmt: skip
    assert by_label(plot.error_by_k(model, X, y))["training"].get_xdata().tolist() == [5, 90]


def test_the_bounds_are_cover_and_harts():
    lines = by_label(plot.bayes_error_bounds(0.18, n_classes=2))
    np.testing.assert_allclose(lines["measured: 18.0%"].get_xydata(), [[0.1, 0.18], [0.18, 0.18]])
    best, error = by_label(plot.bayes_error_bounds(0.3, 4))["1-NN at its worst"].get_data()
    np.testing.assert_allclose(error, best * (2 - 4 / 3 * best), atol=1e-12)


@pytest.mark.parametrize("p", [0.2, 1, 2, 50, np.inf])
def test_a_ball_is_closed_and_at_distance_one_all_round(p):
    (line,) = plot.unit_balls(p).lines
    outline = line.get_xydata()
    np.testing.assert_allclose(np.linalg.norm(outline, p, axis=1), 1)
    assert np.abs(np.diff(outline, axis=0, append=outline[:1])).max() < 0.9
    assert len(set(map(tuple, np.sign(outline)))) == 8


def test_the_query_is_joined_to_its_nearest_rows_even_if_their_labels_repeat():
    X, y = blobs(n_columns=3)
    frame = pd.DataFrame(X, columns=list("abc"), index=[f"house {at % 7}" for at in range(90)])
    query = pd.DataFrame({"a": [0.1], "b": [0.2], "c": [0.3]})
    model = nearkin.KNeighborsClassifier(4).fit(frame, y)
    ax = plot.neighbors(model, query, frame, y, columns=["a", "c"])
    nearest = np.linalg.norm(X - (0.1, 0.2, 0.3), axis=1).argsort()[:4]
    (lines,) = (each for each in ax.collections if isinstance(each, LineCollection))
    expected = [[[0.1, 0.3], [a, c]] for a, _, c in X[nearest].tolist()]
    assert sorted(np.array(lines.get_segments()).tolist()) == sorted(expected)
    named = {tuple(text.xy): text.get_text() for text in ax.texts}
    assert named == {(X[at, 0], X[at, 2]): frame.index[at] for at in nearest}
    assert model.explain(query)["row"][0].startswith("house")


def test_a_query_with_a_missing_value_is_drawn_in_columns_that_it_has(penguins):
    X, y = penguins
    query = X[:1].with_columns(flipper_length_mm=None, island=pl.lit("Dream"))
    model = nearkin.KNeighborsClassifierCV(5).fit(X, y)
    ax = plot.neighbors(model, query, X, y)
    assert "flipper_length_mm" not in (ax.get_xlabel(), ax.get_ylabel())
    ax = plot.neighbors(model, query, X, y, columns=["island", "body_mass_g"])
    assert ax.lines[0].get_xydata().tolist() == [[1, 3750]]
    with pytest.raises(ValueError, match="no known value in column 'flipper_length_mm'"):
        plot.neighbors(model, query, X, y, columns=["island", "flipper_length_mm"])


def test_the_band_of_a_straight_fit_is_that_of_least_squares():
    x = np.linspace(0, 1, 40)
    y = x + np.random.default_rng(0).normal(size=40)
    model = nearkin.LocalRegressor(bandwidth=9, kernel="uniform")
    drawn = by_label(plot.local_fit(model, x[:, None], y, level=0.9))
    line = np.polynomial.Polynomial.fit(x, y, 1)
    np.testing.assert_allclose(drawn["fit"].get_ydata(), line(drawn["fit"].get_xdata()))
    at, edge = drawn["90% confidence band"].get_paths()[0].vertices.T
    leverage = 1 / 40 + (at - 0.5) ** 2 / np.sum((x - 0.5) ** 2)
    error = np.sqrt(np.sum((y - line(x)) ** 2) / 38 * leverage)
    np.testing.assert_allclose(np.abs(edge - line(at)), 1.644854 * error, rtol=1e-5)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_dates_stay_dates(frame):
    days = np.datetime64("2020-01-01", "ms") + np.arange(800) * np.timedelta64(1, "D")
    X, y = frame({"day": days}), np.arange(800.0)
    ax = plot.local_fit(nearkin.KNeighborsRegressorCV(1).fit(X, y), X, y)
    at, fit = by_label(ax)["fit"].get_data()
    np.testing.assert_allclose(at - ax.convert_xunits(days[0]), fit, atol=0.5)
    assert "2021" in [label.get_text() for label in ax.get_xticklabels()]


DAYS = pd.date_range("2020-01-01", periods=40, unit="ns")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"day": DAYS}),
        pd.DataFrame({"day": DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")}),
        pd.DataFrame({"day": DAYS.date}),
        pd.DataFrame({"wait": DAYS - DAYS[0]}),
        pl.DataFrame({"day": DAYS.date.tolist()}),
        DAYS.to_numpy()[:, None],
    ],
)
def test_a_model_that_takes_only_numbers_is_drawn_along_dates(X):
    lines = by_label(plot.local_fit(nearkin.LocalRegressor(degree=1), X, np.arange(40.0)))
    at, fit = lines["fit"].get_data()
    np.testing.assert_allclose(fit, 39 * (at - at[0]) / np.ptp(at), atol=1e-6)
    assert "95% confidence band" in lines


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"day": DAYS}),
        pd.DataFrame({"day": DAYS.as_unit("s")}),
        pl.DataFrame({"day": DAYS.date.tolist(), "other": np.ones(40)}),
    ],
)
def test_a_model_that_read_dates_as_numbers_is_given_them_in_the_same_unit(X):
    model = DecisionTreeRegressor().fit(X, np.arange(40.0))
    fit = by_label(plot.local_fit(model, X, np.arange(40.0), column="day"))["fit"].get_ydata()
    np.testing.assert_allclose(fit, np.arange(40), atol=1e-4)


@pytest.mark.parametrize("column", [DAYS, ["early"] * 20 + ["late"] * 20])
def test_a_classifier_that_takes_only_numbers_is_drawn_over_dates_and_text(column):
    X, y = pd.DataFrame({"when": column, "noise": np.arange(40) % 2}), np.arange(40) // 20
    ax = plot.decision_boundary(nearkin.KNeighborsClassifier(1), X, y, columns=[0, 1])
    image = ax.images[0].get_array()
    assert (image[:, :140] == image[0, 0]).all()
    assert (image[:, 160:] != image[0, 0]).any(axis=2).all()


def test_pairs_show_each_row_and_count_each_class():
    X, y = blobs(n_columns=3)
    axes = plot.scatter_pairs(X, y, columns=[2, 0, 1])
    assert dots(axes[2, 0]) == sorted(map(tuple, X[:, [2, 1]].tolist()))
    assert (axes[2, 0].get_xlabel(), axes[2, 0].get_ylabel()) == ("x2", "x1")
    for label, steps in enumerate(axes[1, 1].patches[::2]):
        counts, edges, _ = steps.get_data()
        assert counts.sum() == 30
        assert counts.tolist() == np.histogram(X[y == label, 0], edges)[0].tolist()


def test_the_columns_that_tell_are_found_among_noise_and_copies():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(600, 40))).add_prefix("c")
    y = 2 * (X["c7"] > 0) + (X["c30"] + 0.5 * X["c1"] > 0)
    X = X.assign(copy=X["c7"], same=1.0, name=[f"n{at}" for at in range(600)], empty=np.nan)
    ax = plot.decision_boundary(nearkin.KNeighborsClassifier(), X, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c7", "c30")


def test_a_large_table_is_sampled_without_losing_a_rare_class():
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    y = np.where(np.arange(50_000) == 41_234, "rare", "usual")
    shown = dots(plot.scatter_pairs(X, y, columns=[0, 1])[1, 0])
    assert len(shown) < 3100
    assert tuple(X[41_234]) in shown


def test_no_two_classes_look_alike_and_the_rarest_share_an_entry():
    X, y = blobs(n_classes=40, n_rows=107)  # the first 27 have a third row
    legend = plot.scatter_pairs(X, [f"c{label:02}" for label in y])[0, 1].figure.legends[0]
    names = [text.get_text() for text in legend.get_texts()]
    assert names == [*(f"c{label:02}" for label in range(27)), "13 other classes"]
    assert len({(line.get_color(), line.get_marker()) for line in legend.legend_handles}) == 28


def test_large_errors_have_no_factor_in_a_corner():
    X = np.arange(12.0)[:, None]
    model = nearkin.KNeighborsRegressorCV([1, 3], scoring="neg_mean_squared_error")
    ax = plot.error_by_k(model, X, X[:, 0] * 1e5)
    ax.figure.canvas.draw()
    assert ax.yaxis.get_offset_text().get_text() == ""
    assert "10B" in [label.get_text() for label in ax.get_yticklabels()]


def test_weights_come_largest_first_and_the_rest_are_counted():
    ax = plot.column_weights({"a": 0.2, "b": 1.0, "c": 0.0, "d": 0.5, "e": 0.1}, n=3)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", "d", "a"]
    assert [bar.get_width() for bar in ax.patches] == [1.0, 0.5, 0.2]
    assert ax.yaxis_inverted()
    assert "2 more, none above 0.10" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("names", "labels"), [([2020, 2021], ["2021", "2020"]), ([0, 1], ["x1", "x0"])]
)
def test_a_column_named_by_a_number_keeps_its_name(names, labels):
    ax = plot.column_weights(dict(zip(names, [0.5, 1.0], strict=True)))
    assert [label.get_text() for label in ax.get_yticklabels()] == labels


def test_an_automatic_model_shows_its_weights_its_interval_and_its_neighbours(penguins):
    table = penguins[0].drop_nulls("body_mass_g")[::3]
    X, y = table["flipper_length_mm", "sex"], table["body_mass_g"]
    model = nearkin.AutoRegressor(models="knn").fit(X, y)
    ax = plot.column_weights(model)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert dict(zip(names, (bar.get_width() for bar in ax.patches), strict=True)) == model.weights_

    drawn = by_label(plot.local_fit(model, X, y, level=0.8))
    at, edge = drawn["80% interval for a new row"].get_paths()[0].vertices.T
    commonest = X["sex"].drop_nulls().mode().min()
    rows = pl.DataFrame({"flipper_length_mm": at, "sex": commonest})
    assert np.isclose(model.predict_interval(rows, 0.8), edge[:, None]).any(axis=1).all()

    named = {text.get_text() for text in plot.neighbors(model, X[:1], X, y).texts}
    assert named == {f"row {row}" for row in model.explain(X[:1])["row"]}
