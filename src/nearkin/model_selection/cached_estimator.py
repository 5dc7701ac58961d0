"""A stand-in for an estimator, which gives a scikit-learn scorer cached predictions."""

import copy
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


def make_cached_estimator(X: Any, outputs: dict[str, Any], classes: Any) -> BaseEstimator:
    """Return an estimator whose methods return `outputs`, a dict from method name to result.

    It is a regressor if `classes` is None, and a classifier otherwise.
    """
    return (_Regressor if classes is None else _Classifier)(X, outputs, classes)


class _CachedEstimator(BaseEstimator):
    """Returns stored outputs when it is called on `X`, and raises for any other rows."""

    def __init__(self, X: Any, outputs: dict[str, Any], classes_: Any) -> None:
        self.X, self.outputs, self.classes_ = X, outputs, classes_

    def __getattr__(self, method: str) -> Any:
        if method not in self.__dict__.get("outputs", ()):
            raise AttributeError(f"scoring is given cached predictions, which have no {method!r}.")

        def cached_method(X: Any) -> Any:
            if X is not self.X:
                raise ValueError(
                    "scoring asked for predictions on other rows than it was given. Call "
                    f"estimator.{method}(X) with X as it came, and select from the result."
                )
            return copy.deepcopy(self.outputs[method])  # a scorer may write to it

        cached_method.__name__ = method  # scikit-learn reads the name to interpret the output
        return cached_method


class _Classifier(ClassifierMixin, _CachedEstimator):
    """A cached estimator that scikit-learn takes for a classifier."""


class _Regressor(RegressorMixin, _CachedEstimator):
    """A cached estimator that scikit-learn takes for a regressor."""
