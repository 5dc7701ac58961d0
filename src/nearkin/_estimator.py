"""The base class of all public estimators."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from nearkin._snapshot import atomic_update, on_snapshot


class Estimator(BaseEstimator):
    """A scikit-learn estimator that threads can share. See `nearkin._snapshot`."""

    @on_snapshot
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, by name."""
        return super().get_params(deep)

    @atomic_update
    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments, all at once, and return the estimator."""
        return super().set_params(**params)
