"""Builds the estimator that --model and its related flags ask for."""

from dataclasses import dataclass
from typing import Any

from nearkin.cli.inputs.class_flags import ClassSettings
from nearkin.cli.inputs.metric_flags import MetricFlags
from nearkin.cli.inputs.training_table import TrainingTable
from nearkin.cli.output.messages import in_flags

_ENOUGH_TO_TUNE = 2500  # test rows, when tuning by time
# With more rows, leave-one-out would be slower than one split, and hardly more precise.
MAX_LEAVE_ONE_OUT_ROWS, SPLIT_ROWS = 50_000, 10_000


@dataclass(frozen=True)
class ModelOptions:
    """The flags of `fit` that choose and configure the model."""

    model: str | None  # as given to --model
    neighbors: list[int]
    distances: MetricFlags
    scaling: list[str]
    time_budget: float | None
    seed: int
    threads: int | None
    scoring: str | None = None  # as typed

    def __post_init__(self) -> None:
        if self._knn_flag and self.name != "knn":
            raise ValueError(
                f"{self._knn_flag} is for --model knn; --model {self.name} learns its own distance "
                "and settings. Leave out one of the two."
            )
        if self.time_budget is not None and not self.time_budget > 0:
            raise ValueError(f"--time-budget must be above 0 seconds, not {self.time_budget:g}.")
        if self.time_budget and self.name == "knn":
            raise ValueError(
                "--time-budget does not apply to --model knn. To save time, give one -k and one "
                "--metric."
            )
        if self.scoring is not None and self.name in ("local", "svm"):
            raise ValueError(
                f"--scoring chooses among several models, and --model {self.name} is only one. "
                "Use --model auto, rbf or knn."
            )

    @property
    def _knn_flag(self) -> str | None:
        """The first given flag that implies --model knn, if any."""
        given = {
            "-k": self.neighbors,
            "-p": self.distances.p is not None,
            "--metric": self.distances.names,
            "--scaling": self.scaling,
        }
        return next((flag for flag, value in given.items() if value), None)

    @property
    def name(self) -> str:
        return self.model or ("knn" if self._knn_flag else "auto")

    def estimator(self, training: TrainingTable, classes: ClassSettings, n_fits: int) -> Any:
        """Return an unfitted estimator. The time budget is divided among its `n_fits` fits."""
        from nearkin.cli.workflows.scoring_flag import scorer_for

        model = self._of_kind(training, n_fits)
        if name := self.scoring_name(training):
            model.set_params(scoring=scorer_for(name, training.classes.tolist(), classes.positive))
        elif self.name == "knn" and classes.needs_probabilities:
            # Accuracy can favor a K so small that nearly all probabilities are 0 or 1.
            model.set_params(scoring="neg_log_loss")
        if classes.class_weight:
            model.set_params(class_weight=classes.class_weight)
        return model

    def scoring_name(self, training: TrainingTable) -> str | None:
        """Return scikit-learn's name for the score of --scoring, or None without that flag."""
        from nearkin.cli.workflows.scoring_flag import scoring_name

        return (
            None if self.scoring is None else scoring_name(self.scoring, training.is_classification)
        )

    def _of_kind(self, training: TrainingTable, n_fits: int) -> Any:
        import nearkin
        from nearkin.model_selection.forward_folds import ForwardFolds

        cv = None if training.times is None else ForwardFolds(_ENOUGH_TO_TUNE)
        if self.name == "knn":
            return self._tuned_knn(training, cv or self._single_split(training))
        if self.name == "svm" and not training.is_classification:
            raise ValueError(
                "--model svm predicts classes, but the task is regression. Use --model auto, rbf, "
                "local or knn, or --task classification if the numbers stand for classes."
            )
        return (nearkin.AutoClassifier if training.is_classification else nearkin.AutoRegressor)(
            "auto" if self.name == "auto" else [self.name],
            cv=cv,
            text=[training.features[at].name for at in training.text_columns],
            time_budget=self.time_budget and self.time_budget / n_fits,
            n_jobs=self.threads,
            random_state=self.seed,
        )

    def knn_arguments(self) -> dict[str, Any]:
        """Return the values to try that flags gave. The rest keep the estimator's defaults."""
        given = {
            "n_neighbors": self.neighbors or None,
            **self.distances.arguments(),
            "scaling": self.scaling or None,
        }
        return {name: value for name, value in given.items() if value is not None}

    def _tuned_knn(self, training: TrainingTable, cv: Any) -> Any:
        from nearkin import KNeighborsClassifierCV, KNeighborsRegressorCV

        try:
            settings = {**self.knn_arguments(), "cv": cv, "n_jobs": self.threads}
        except ValueError as error:
            raise ValueError(in_flags(str(error))) from None
        if not training.is_classification and (training.roles.groups or training.roles.time):
            settings["scoring"] = "neg_mean_squared_error"  # R² needs y to vary in each fold
        tuned = KNeighborsClassifierCV if training.is_classification else KNeighborsRegressorCV
        return tuned(**settings)

    def _single_split(self, training: TrainingTable) -> Any:
        """Return one split to tune a large table on, or None for the default cross-validation."""
        from sklearn.model_selection import ShuffleSplit

        if len(training.y) <= MAX_LEAVE_ONE_OUT_ROWS or training.groups is not None:
            return None
        return ShuffleSplit(1, test_size=SPLIT_ROWS, random_state=self.seed)
