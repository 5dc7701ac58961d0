"""The base class of all public estimators."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from sklearn.base import BaseEstimator, is_classifier, is_regressor

from nearkin._snapshot import atomic_update, on_snapshot
from nearkin._state.fields import Fields, State

if TYPE_CHECKING:
    from nearkin.preprocessing.codebook import Codebook

Task = Literal["classification", "regression"]


class ModelInfo(NamedTuple):
    """What a fitted estimator says about itself, so that callers need not know its class."""

    task: Task | None  # None if it predicts nothing
    n_rows: int | None  # of the training data
    n_outputs: int = 1
    holds_rows: bool = False  # whether it keeps training rows, and so its file does
    codebook: "Codebook | None" = None  # the kinds of its columns; None if it takes only numbers
    skips_missing: bool = False  # whether its distance leaves missing values out
    has_rows_in_folder: bool = False  # whether its rows are in Parquet files, and not in itself
    text_columns: tuple[int, ...] = ()  # those that it reads as free text, and not as categories


class Estimator(BaseEstimator):
    """A scikit-learn estimator that threads can share, and that can be saved and described.

    `nearkin._snapshot` explains the sharing. To be saved, a class in the package's export list
    implements `_get_state` and `_set_state`.
    """

    @on_snapshot
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments.

        Parameters
        ----------
        deep : bool, default=True
            Also return the arguments of any argument that is itself an estimator.

        Returns
        -------
        params : dict
            Each argument's value, by its name.
        """
        return super().get_params(deep)

    @atomic_update
    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments. Other threads see all change at once.

        Parameters
        ----------
        **params : dict
            The new values, by the arguments' names.

        Returns
        -------
        self : estimator
            This estimator.
        """
        return super().set_params(**params)

    def _get_state(self) -> State:
        """Return what `fit` learned, as arrays and plain values.

        The keys are part of the model file's format. They keep their names and meanings for good,
        whatever the attributes are called. A key that is added later must be optional.
        """
        raise NotImplementedError

    def _set_state(self, state: Fields) -> None:
        """Fit a new estimator from what `_get_state` returned. The values may be damaged."""
        raise NotImplementedError

    def _describe(self) -> ModelInfo:
        """Return facts about the fitted estimator. A subclass adds those that it knows."""
        task: Task | None = None
        if is_classifier(self) or is_regressor(self):
            task = "classification" if is_classifier(self) else "regression"
        return ModelInfo(task, getattr(self, "n_samples_fit_", None))
