"""The public samplers: Hart's condensed and Wilson's edited nearest neighbours."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from nearkin._exceptions import warn
from nearkin._typing import Array
from nearkin.metrics import Metric
from nearkin.metrics.points import Points
from nearkin.models.samplers.base import Sampler
from nearkin.models.samplers.condensing import condense
from nearkin.models.samplers.editing import are_outvoted
from nearkin.search import Searcher

_MAX_CLASSES_NAMED = 5


class CondensedNeighbors(Sampler):
    """Keeps a subset of the rows with which 1-NN still classifies all of them correctly.

    This is Hart's condensed nearest neighbour rule. The rows are visited in a random order, again
    and again until a pass keeps no more. A row is kept unless a kept row of its class is nearer to
    it than all kept rows of other classes. Identical rows of different classes, which no subset can
    get right, are all kept.

    Parameters
    ----------
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic", or a function of two rows. With "precomputed", X is a square matrix of
        distances.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.
    random_state : int, RandomState or None, default=0
        Seeds the order in which the rows are visited.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the kept rows, in ascending order.
    n_samples_fit_ : int
        The number of rows that were given, kept or not.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.

    References
    ----------
    P. E. Hart, "The condensed nearest neighbor rule", IEEE Transactions on Information Theory 14,
    1968.

    Examples
    --------
    >>> from nearkin import CondensedNeighbors
    >>> CondensedNeighbors().fit_resample([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    ([[2], [9]], ['a', 'b'])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Sampler._parameter_constraints,
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _choose(self, rows: Points, metric: Metric, labels: Array, classes: Array) -> Array:
        order = check_random_state(self.random_state).permutation(len(rows))
        return condense(rows, labels, metric, order, self.n_jobs)


class EditedNeighbors(Sampler):
    """Drops each row whose nearest other rows vote for another class.

    This is Wilson's edited nearest neighbour rule. The vote is that of
    ``KNeighborsClassifier(ties="share")``, and a tie that distance cannot settle keeps the row. A
    class that would lose all its rows keeps them all, with a warning.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of other rows that vote.
    metric : str or callable, default="minkowski"
        The distance: any of scikit-learn's names, or "lp", "kl", "js", "jensenshannon", "gower" or
        "geodesic", or a function of two rows. With "precomputed", X is a square matrix of
        distances.
    p : float, default=2
        The power of the "minkowski" and "lp" distances.
    metric_params : dict, default=None
        Further parameters of the distance, such as ``w``, ``V`` or ``VI``.
    n_jobs : int, default=None
        The number of threads. None uses all usable cores.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_kept,)
        The positions of the kept rows, in ascending order.
    n_samples_fit_ : int
        The number of rows that were given, kept or not.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It is set only if they all have names that are strings.

    References
    ----------
    D. L. Wilson, "Asymptotic properties of nearest neighbor rules using edited data", IEEE
    Transactions on Systems, Man, and Cybernetics 2, 1972.

    Examples
    --------
    >>> from nearkin import EditedNeighbors
    >>> X = [[0], [1], [2], [3], [7], [8], [9]]
    >>> EditedNeighbors().fit(X, list("abaabbb")).sample_indices_
    array([0, 2, 3, 4, 5, 6])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Sampler._parameter_constraints,
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _choose(self, rows: Points, metric: Metric, labels: Array, classes: Array) -> Array:
        if (k := int(self.n_neighbors)) >= len(rows):
            raise ValueError(
                f"n_neighbors = {k} needs at least {k + 1} rows, since a row does not vote on "
                f"itself, but n_samples = {len(rows)}. Lower n_neighbors, or give more rows."
            )
        searcher = Searcher(rows, metric, n_jobs=self.n_jobs, copy=False)
        is_kept = ~are_outvoted(searcher, labels, k, self.n_jobs)
        would_vanish = np.bincount(labels[is_kept], minlength=len(classes)) == 0
        if would_vanish.any():
            names = classes[would_vanish].tolist()
            listed = ", ".join(map(repr, names[:_MAX_CLASSES_NAMED]))
            more = len(names) - _MAX_CLASSES_NAMED
            warn(
                f"Editing would remove every row of class {listed}"
                f"{f' and {more} more' if more > 0 else ''}, so these rows are all kept. Lower "
                "n_neighbors, or merge or drop classes that are this rare or scattered."
            )
        return is_kept | would_vanish[labels]
