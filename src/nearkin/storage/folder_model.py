"""The saved form of a tuned kNN model whose rows stay in a folder of Parquet files.

It imports nothing from Dask, so such a model file can be opened without that extra.
"""

from pathlib import PurePosixPath
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from nearkin._estimator import Estimator, ModelInfo, Task
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.preprocessing import TableEncoder

_SETTING_TYPES = {"metric": str, "n_neighbors": int, "scaling": str | None, "weights": str}
_METHODS_THAT_NEED_ROWS = ("predict", "predict_proba", "score", "kneighbors", "explain")


class FolderFile(NamedTuple):
    """One Parquet file of the folder, and the digest that tells whether it has changed."""

    name: str  # within the folder, with forward slashes
    sha256: str


class FolderModel(Estimator):
    """All that ``nearkin predict`` needs to index a folder again. It cannot predict by itself.

    ``nearkin fit FOLDER`` makes it. Model files store the name of this class, which must not
    change.
    """

    files_: list[FolderFile]
    n_samples_fit_: int
    classes_: Array  # absent for regression
    encoder_: TableEncoder
    best_params_: dict[str, Any]
    cv_results_: dict[str, Any]
    best_index_: int

    def __init__(
        self,
        folder: str,
        target: str,
        task: str,
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.folder = folder
        self.target = target
        self.task = task
        self.p = p
        self.metric_params = metric_params

    @classmethod
    def from_tuned(cls, tuned: Any, folder: str, target: str) -> Self:
        """Return the model of a fitted `nearkin.distributed` tuned estimator, without `files_`."""
        info = tuned._describe()
        model = cls(folder, target, info.task, tuned.p, tuned.metric_params)
        model.n_samples_fit_ = info.n_rows
        for name in ("encoder_", "best_params_", "best_index_", "cv_results_", "classes_"):
            if hasattr(tuned, name):
                setattr(model, name, getattr(tuned, name))
        return model

    def fit(self, X: Any, y: Any = None) -> None:
        raise TypeError("A FolderModel is made by the command: nearkin fit FOLDER")

    def __getattr__(self, name: str) -> NoReturn:
        if name not in _METHODS_THAT_NEED_ROWS:
            raise AttributeError(f"'FolderModel' object has no attribute {name!r}")
        raise AttributeError(
            f"This model has no {name}, since its rows are not in its file but in {self.folder}. "
            "Use it with the commands 'nearkin predict' and 'nearkin evaluate'. In Python, fit an "
            "estimator of nearkin.distributed on that folder; best_params_ has the chosen setting."
        )

    @property
    def n_features_in_(self) -> int:
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.encoder_.feature_names_in_

    def _get_state(self) -> State:
        return {
            "files": [{"name": file.name, "sha256": file.sha256} for file in self.files_],
            "n_rows": self.n_samples_fit_,
            "classes": self.classes_.tolist() if self.task == "classification" else None,
            "encoder": store_model(self.encoder_),
            "results": self.cv_results_,
            "chosen": self.best_index_,
        }

    def _set_state(self, state: Fields) -> None:
        arguments = Fields(self.get_params())
        for name in ("folder", "target", "task"):
            arguments.get(name, str)
        arguments.get("p", int | float)
        arguments.get("metric_params", dict | None)
        require(self.task in ("classification", "regression"), "the task is unknown")

        files = map(Fields, state.items("files", dict))
        self.files_ = [FolderFile(each.get("name", str), each.get("sha256", str)) for each in files]
        paths = [PurePosixPath(file.name) for file in self.files_]
        is_inside = all(not path.is_absolute() and ".." not in path.parts for path in paths)
        require(paths and is_inside, "the files are not those of one folder")
        self.n_samples_fit_ = state.get("n_rows", int)
        require(self.n_samples_fit_ > 0, "there are no rows")
        if self.task == "classification":
            self.classes_ = np.array(state.items("classes", str), dtype=object)
        self.encoder_ = restore_model(state.part("encoder"), TableEncoder)
        require(hasattr(self.encoder_, "feature_names_in_"), "the columns have no names")

        settings, chosen = state.part("results").items("params", dict), state.get("chosen", int)
        require(0 <= chosen < len(settings), "the chosen setting is not among those tried")
        self.cv_results_, self.best_index_ = state.get("results", dict), chosen
        best = Fields(settings[chosen])
        self.best_params_ = {name: best.get(name, kind) for name, kind in _SETTING_TYPES.items()}

    def _describe(self) -> ModelInfo:
        task: Task = "classification" if self.task == "classification" else "regression"
        info = self.encoder_._describe()
        return info._replace(task=task, n_rows=self.n_samples_fit_, has_rows_in_folder=True)
