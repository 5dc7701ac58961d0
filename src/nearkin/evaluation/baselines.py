"""The simple models that a fitted model is compared with."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from nearkin._free_text import normalize_text
from nearkin._jit.blas import limit_blas
from nearkin._typing import Array
from nearkin.evaluation.measures import Truth
from nearkin.preprocessing import Table, read_table
from nearkin.preprocessing.encoder import VectorEncoder
from nearkin.preprocessing.extreme_detection import find_extremes
from nearkin.preprocessing.text_columns import distinct_texts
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


def linear_model(is_classification: bool, text: tuple[int, ...] = ()) -> Any:
    """Return logistic or ridge regression, in a pipeline that takes a raw table.

    It reads the words of the columns `text`, or a model that does would look better than it is.
    """
    if is_classification:
        linear = _OneThreadLogistic(C=10 if text else 1, max_iter=300)
    else:  # on sparse rows, RidgeCV would need a square matrix of all rows or all words
        linear = Ridge(tol=1e-8) if text else RidgeCV(_RIDGE_PENALTIES)
    return make_pipeline(_TableCleaner(), _WordEncoder(text) if text else VectorEncoder(), linear)


class _WordEncoder(TransformerMixin, BaseEstimator):
    """Gives the TF-IDF of the words in some columns, beside the encoding of the others."""

    def __init__(self, text: tuple[int, ...]) -> None:
        self.text = text

    def fit(self, X: Table, y: Any = None) -> Any:
        self.encoder_ = VectorEncoder().set_output(transform="default").fit(self._others(X))
        # The further word keeps the vocabulary from being empty, which scikit-learn refuses.
        self.vectorizers_ = {
            column: TfidfVectorizer(analyzer=str.split).fit([*_words(X, column), "."])
            for column in self.text
        }
        return self

    def transform(self, X: Table) -> Any:
        words = (each.transform(_words(X, column)) for column, each in self.vectorizers_.items())
        return sparse.hstack([self.encoder_.transform(self._others(X)), *words], format="csr")

    def _others(self, table: Table) -> Table:
        return table.with_missing(np.isin(np.arange(table.shape[1]), self.text))


def _words(table: Table, column: int) -> list[str]:
    texts, indices = distinct_texts(table, column)
    words = [*map(normalize_text, texts), ""]
    return [words[index] for index in indices]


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
