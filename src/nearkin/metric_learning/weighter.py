"""The transformer that learns a weight for each column."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from nearkin._estimator import Estimator, ModelInfo
from nearkin._jit.blas import with_limited_blas
from nearkin._snapshot import atomic_fit, on_snapshot
from nearkin._typing import Array, Floats
from nearkin.metric_learning.cleaning import clean_queries
from nearkin.metric_learning.feature_transform import fit_coordinates
from nearkin.metric_learning.loss import Loss
from nearkin.metric_learning.optimize import learn, pick_rows, select_columns, weights_by_name
from nearkin.metric_learning.training_set import read_examples, reads_as_classes
from nearkin.preprocessing import read_table
from nearkin.preprocessing.codebook import note_columns, source_names
from nearkin.preprocessing.extremes import already_checked
from nearkin.preprocessing.value_ranges import Ranges


class FeatureWeighter(TransformerMixin, Estimator):
    """Turns a raw table into coordinates in which columns count as much as they predict the target.

    The weights minimise a smooth leave-one-out error. They are learned for the Manhattan distance,
    and serve the Euclidean too.

    Parameters
    ----------
    select : {"forward", "backward"}, default=None
        Also drop columns, by adding them one by one or removing them on a validation score.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes floats, and integers of over 12 values, as amounts; all else as classes.
    random_state : int, RandomState or None, default=0
        Deals the rows into blocks.

    Attributes
    ----------
    weights_ : dict
        Each column's weight under its name, or its position for an array. The largest is 1, and a
        constant or dropped column has 0.
    n_features_in_, feature_names_in_
        As in `TableEncoder`.

    Examples
    --------
    >>> import numpy as np
    >>> from nearkin import FeatureWeighter
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> FeatureWeighter(select="backward").fit(X, np.sin(2 * X[:, 1])).weights_
    {0: 0.0, 1: 1.0, 2: 0.0}
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "select": [StrOptions({"forward", "backward"}), None],
        "task": [StrOptions({"auto", "classification", "regression"})],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    _ranges: Ranges | None = None

    def __init__(
        self, select: str | None = None, *, task: str = "auto", random_state: Any = 0
    ) -> None:
        self.select = select
        self.task = task
        self.random_state = random_state

    @atomic_fit
    @with_limited_blas
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            Anything that `TableEncoder` takes.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        groups : array-like of shape (n_samples,), default=None
            A row is never predicted from others of its group.
        """
        self._learn(X, y, sample_weight, groups)
        return self

    @atomic_fit
    def fit_transform(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Fit and transform. Where mean targets stand for a text column, no row sees its own."""
        return self._weighted(self._learn(X, y, sample_weight, groups))

    @on_snapshot
    def transform(self, X: Any) -> Floats:
        """The weighted coordinates, (n_rows, n_features_out), without the columns of weight 0."""
        check_is_fitted(self)
        table = clean_queries(self._coordinates.codebook.read(X, self), self._ranges)
        return self._weighted(self._coordinates.of(table))

    @on_snapshot
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """As in `TableEncoder`, and ``town_mean0`` for a mean target that stands for a column."""
        check_is_fitted(self)
        names = source_names(self, self._coordinates.codebook, input_features)
        is_kept = self._learned.factors(self._coordinates.sources)[1]
        return np.array(self._coordinates.names(names), dtype=object)[is_kept]

    @property
    @on_snapshot
    def weights_(self) -> dict[Any, float]:
        check_is_fitted(self)
        return weights_by_name(self._learned, self._columns)

    def _learn(self, X: Any, y: ArrayLike, sample_weight: Any, groups: Any) -> Array:
        self._validate_params()
        self.__dict__.pop("_learned", None)
        table, random = read_table(X), check_random_state(self.random_state)
        is_classification = self.task == "classification" or (
            self.task == "auto" and reads_as_classes(y, len(table))
        )
        reading = read_examples(table, y, sample_weight, groups, is_classification)
        examples, self._ranges = reading.examples.teaching(), reading.ranges
        self._coordinates, rows = fit_coordinates(examples, random)
        picks, allowed = pick_rows(examples, random), None
        if self.select:
            is_forward = self.select == "forward"
            allowed = select_columns(self._coordinates, rows, examples, picks, is_forward)
        learned = learn(Loss(self._coordinates, rows, examples, picks, power=1), allowed=allowed)
        note_columns(self, table)
        self._columns = table.names
        self._learned = learned._replace(weights=learned.weights / (learned.weights.max() or 1.0))
        if len(rows) == len(table):
            return rows
        with already_checked():
            all_rows = self._coordinates.of(clean_queries(table, self._ranges))
        all_rows[reading.positions] = rows
        return all_rows

    def _weighted(self, rows: Array) -> Floats:
        return self._learned.stretch(rows, self._coordinates.sources).astype(np.float64)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_learned")

    def _describe(self) -> ModelInfo:
        return super()._describe()._replace(codebook=self._coordinates.codebook)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags
