"""A tuned kNN model whose rows stay in a folder of Parquet files, and its stored form."""

from pathlib import PurePosixPath
from typing import Any, NamedTuple, NoReturn

import numpy as np

from nearkin._estimator import Estimator, ModelInfo, Task
from nearkin._state.estimators import restore_model, store_model
from nearkin._state.fields import Fields, State, require
from nearkin._typing import Array
from nearkin.preprocessing import TableEncoder

_SETTINGS = {"metric": str, "n_neighbors": int, "scaling": str | None, "weights": str}
_NEEDING_THE_ROWS = ("predict", "predict_proba", "score", "kneighbors", "explain")


class Part(NamedTuple):
    name: str  # within the folder, with forward slashes
    sha256: str


class FolderModel(Estimator):
    """All that `nearkin predict` needs to index the folder again. By itself it predicts nothing."""

    parts_: list[Part]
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

    def fit(self, X: Any, y: Any = None) -> None:
        raise TypeError("A FolderModel is made by the command: nearkin fit FOLDER")

    def __getattr__(self, name: str) -> NoReturn:
        if name not in _NEEDING_THE_ROWS:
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
            "files": [{"name": part.name, "sha256": part.sha256} for part in self.parts_],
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
        self.parts_ = [Part(each.get("name", str), each.get("sha256", str)) for each in files]
        paths = [PurePosixPath(part.name) for part in self.parts_]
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
        self.best_params_ = {name: best.get(name, kind) for name, kind in _SETTINGS.items()}

    def _describe(self) -> ModelInfo:
        task: Task = "classification" if self.task == "classification" else "regression"
        return self.encoder_._describe()._replace(task=task, n_rows=self.n_samples_fit_)
