"""The simple models that a fitted model is compared with."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from nearkin._jit.blas import limit_blas
from nearkin.preprocessing import TableEncoder

_RIDGE_PENALTIES = np.logspace(-3, 4, 15)


def constant_guess(is_classification: bool) -> Any:
    """Return an estimator that always predicts the commonest class, or the mean."""
    return DummyClassifier() if is_classification else DummyRegressor()


def linear_model(is_classification: bool) -> Any:
    """Return logistic or ridge regression, in a pipeline that takes a raw table."""
    linear = _OneThreadLogistic(max_iter=300) if is_classification else RidgeCV(_RIDGE_PENALTIES)
    return make_pipeline(TableEncoder(), linear)


class _OneThreadLogistic(LogisticRegression):
    """Logistic regression on one thread.

    Each step is a few small products, in which BLAS and OpenMP threads would wait for each other.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        with limit_blas(), threadpool_limits(1, user_api="openmp"):
            return super().fit(X, y, sample_weight)
