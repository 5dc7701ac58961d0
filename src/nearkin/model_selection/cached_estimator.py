"""A stand-in for an estimator, which gives a scikit-learn scorer answers that are already known."""

import copy
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


def replaying(X: Any, answers: dict[str, Any], classes: Any) -> BaseEstimator:
    """It has a method for each key of `answers`, and is a regressor if `classes` is None."""
    return (_Regressor if classes is None else _Classifier)(X, answers, classes)


class _Replay(BaseEstimator):
    def __init__(self, X: Any, answers: dict[str, Any], classes_: Any) -> None:
        self.X, self.answers, self.classes_ = X, answers, classes_

    def __getattr__(self, method: str) -> Any:
        if method not in self.__dict__.get("answers", ()):
            raise AttributeError(f"scoring is given held-out answers, which have no {method!r}.")

        def replay(X: Any) -> Any:
            if X is not self.X:
                raise ValueError(
                    "scoring asked for answers on other rows than it was given. Call "
                    f"estimator.{method}(X) with X as it came, and select from the result."
                )
            return copy.deepcopy(self.answers[method])  # a scorer may write to it

        replay.__name__ = method  # scikit-learn tells the kinds of answer by it
        return replay


class _Classifier(ClassifierMixin, _Replay):
    pass


class _Regressor(RegressorMixin, _Replay):
    pass
