"""The simple models that a fitted model is compared with."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from nearkin._jit.blas import limit_blas
from nearkin._typing import Array
from nearkin.evaluation.measures import Truth
from nearkin.preprocessing import Table, read_table
from nearkin.preprocessing.encoder import VectorEncoder
from nearkin.preprocessing.extreme_detection import find_extremes
from nearkin.preprocessing.text_dates import date_columns, text_date_columns, with_text_dates
from nearkin.preprocessing.value_ranges import fit_ranges

_RIDGE_PENALTIES = np.logspace(-3, 4, 15)


def constant_guess(is_classification: bool) -> Any:
    """Return an estimator that always predicts the commonest class, or the mean."""
    return DummyClassifier() if is_classification else DummyRegressor()


def best_constant(truth: Truth, is_classification: bool) -> Array:
    """Return the commonest class of these very rows, or their mean, once for each row."""
    if not is_classification:
        return np.full(len(truth.y), np.average(truth.y, weights=truth.weights))
    labels, codes = np.unique(truth.y, return_inverse=True)
    return labels[np.full(len(codes), np.bincount(codes, truth.weights).argmax())]


def linear_model(is_classification: bool) -> Any:
    """Return logistic or ridge regression, in a pipeline that takes a raw table."""
    linear = _OneThreadLogistic(max_iter=300) if is_classification else RidgeCV(_RIDGE_PENALTIES)
    return make_pipeline(_TableCleaner(), VectorEncoder(), linear)


class _TableCleaner(TransformerMixin, BaseEstimator):
    """Reads ISO text as dates and fill values as missing, as the automatic models do."""

    def fit(self, X: Any, y: Any = None) -> Any:
        table = read_table(X)
        table = with_text_dates(table, text_date_columns(table))
        self.dates_ = date_columns(table.kinds)
        skip = table.non_numeric_columns
        self.ranges_ = fit_ranges(table.values, find_extremes(table.values, skip), skip)
        return self

    def transform(self, X: Any) -> Table:
        table = with_text_dates(read_table(X), self.dates_)
        return table.with_missing(self.ranges_.is_fill_value(table.values))


class _OneThreadLogistic(LogisticRegression):
    """Logistic regression on one thread.

    Each step is a few small products, in which BLAS and OpenMP threads would wait for each other.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        with limit_blas(), threadpool_limits(1, user_api="openmp"):
            return super().fit(X, y, sample_weight)
