"""`KDTree` and `BallTree`."""

from typing import ClassVar

from nearkin.models.trees.base import BinaryTree


class KDTree(BinaryTree):
    """Exact search under a Minkowski distance, with the interface of scikit-learn's ``KDTree``.

    The index is picked from the data, as for `NearestNeighbors`, so many columns are no obstacle.
    Queries use all cores, within limits set by joblib or ``OMP_NUM_THREADS``. SciPy's interface is
    ``nearkin.spatial.KDTree``.

    Parameters
    ----------
    data : array-like of shape (n_samples, n_features)
        The rows to search. They are copied.
    leaf_size : int, default=40
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    metric : str or DistanceMetric, default="minkowski"
        The distance: one of ``KDTree.valid_metrics``.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in ``kernel_density``.
    **kwargs : dict
        The parameters of the distance: ``p`` and ``w`` for "minkowski".

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The rows, as float64. The array is read-only.
    sample_weight : ndarray of shape (n_samples,) or None
        The weights, if any were given.
    sum_weight : float
        The sum of the weights, or else the number of rows.
    valid_metrics : list of str
        The names of the distances that this class takes.

    Examples
    --------
    >>> from nearkin import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([[6, 8]], k=2)
    (array([[0., 5.]]), array([[2, 1]]))
    >>> tree.query_radius([[0, 0], [3, 4]], r=5, count_only=True)
    array([2, 3])
    """

    valid_metrics: ClassVar[list[str]] = [
        *("euclidean", "l2", "minkowski", "p", "manhattan", "cityblock", "l1"),
        *("chebyshev", "infinity"),
    ]


class BallTree(BinaryTree):
    """Exact search under many distances, with the interface of scikit-learn's ``BallTree``.

    It is `KDTree` with more distances. The great-circle, standardised and Mahalanobis distances
    are searched in coordinates where they are Euclidean. Under the other additions, every pair is
    measured, so the answers are right even where the triangle inequality fails.

    Parameters
    ----------
    data : array-like of shape (n_samples, n_features)
        The rows to search. They are copied.
    leaf_size : int, default=40
        Ignored, and accepted for compatibility with scikit-learn. The tree sizes its own leaves.
    metric : str, callable or DistanceMetric, default="minkowski"
        The distance: one of ``BallTree.valid_metrics``, or a function of two rows.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in ``kernel_density``.
    **kwargs : dict
        The parameters of the distance, such as ``p``, ``V`` or ``VI``. "haversine" takes latitude
        and longitude in radians, or with ``degrees=True`` in degrees. Its distances are in radians.

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The rows, as float64. The array is read-only.
    sample_weight : ndarray of shape (n_samples,) or None
        The weights, if any were given.
    sum_weight : float
        The sum of the weights, or else the number of rows.
    valid_metrics : list of str
        The names of the distances that this class takes.

    Examples
    --------
    >>> from nearkin import BallTree
    >>> paris, rome, london = [48.86, 2.35], [41.90, 12.50], [51.51, -0.13]
    >>> tree = BallTree([paris, rome], metric="haversine", degrees=True)
    >>> angles, positions = tree.query([london])
    >>> (6371 * angles).round(), positions
    (array([[343.]]), array([[0]]))
    """

    valid_metrics: ClassVar[list[str]] = [
        *KDTree.valid_metrics,
        *("seuclidean", "mahalanobis", "hamming", "canberra", "braycurtis", "jaccard", "dice"),
        *("rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "haversine", "pyfunc"),
    ]
