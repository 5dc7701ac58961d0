"""Learning from the nearest examples, on fast exact search.

The names in ``__all__``, ``nearkin.spatial``, ``nearkin.plot`` and ``nearkin.distributed`` are
public; every other submodule is internal. Names load on first use, so that importing the package
costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin import distributed as distributed
    from nearkin import plot as plot
    from nearkin import spatial as spatial
    from nearkin._exceptions import NearkinWarning as NearkinWarning
    from nearkin.auto.classifier import AutoClassifier as AutoClassifier
    from nearkin.auto.regressor import AutoRegressor as AutoRegressor
    from nearkin.evaluation.bayes_bounds import bayes_error_bounds as bayes_error_bounds
    from nearkin.evaluation.estimate import estimate_error as estimate_error
    from nearkin.metric_learning.weighter import FeatureWeighter as FeatureWeighter
    from nearkin.model_selection.knn_cv import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.model_selection.knn_cv import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.models.density import KernelDensity as KernelDensity
    from nearkin.models.impute.imputer import KNNImputer as KNNImputer
    from nearkin.models.local.regressor import LocalRegressor as LocalRegressor
    from nearkin.models.neighbors.classification import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.models.neighbors.classification import (
        RadiusNeighborsClassifier as RadiusNeighborsClassifier,
    )
    from nearkin.models.neighbors.graph import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.models.neighbors.graph import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from nearkin.models.neighbors.graph import kneighbors_graph as kneighbors_graph
    from nearkin.models.neighbors.graph import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.models.neighbors.outlier_factor import LocalOutlierFactor as LocalOutlierFactor
    from nearkin.models.neighbors.pairwise import pairwise_distances as pairwise_distances
    from nearkin.models.neighbors.regression import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.models.neighbors.regression import (
        RadiusNeighborsRegressor as RadiusNeighborsRegressor,
    )
    from nearkin.models.neighbors.unsupervised import NearestNeighbors as NearestNeighbors
    from nearkin.models.rbf.classifier import RBFNetworkClassifier as RBFNetworkClassifier
    from nearkin.models.rbf.regressor import RBFNetworkRegressor as RBFNetworkRegressor
    from nearkin.models.samplers.estimators import CondensedNeighbors as CondensedNeighbors
    from nearkin.models.samplers.estimators import EditedNeighbors as EditedNeighbors
    from nearkin.models.svm.classifier import SVC as SVC
    from nearkin.models.svm.one_class import OneClassSVM as OneClassSVM
    from nearkin.models.svm.regressor import SVR as SVR
    from nearkin.models.trees.classes import BallTree as BallTree
    from nearkin.models.trees.classes import KDTree as KDTree
    from nearkin.preprocessing import TableEncoder as TableEncoder
    from nearkin.report.write import write_report as write_report
    from nearkin.serving.index import Index as Index
    from nearkin.storage import load as load
    from nearkin.storage import save as save

__version__ = "0.2.0"

_HOMES = {
    "AutoClassifier": "auto.classifier",
    "AutoRegressor": "auto.regressor",
    "BallTree": "models.trees.classes",
    "CondensedNeighbors": "models.samplers.estimators",
    "EditedNeighbors": "models.samplers.estimators",
    "FeatureWeighter": "metric_learning.weighter",
    "Index": "serving.index",
    "KDTree": "models.trees.classes",
    "KNNImputer": "models.impute.imputer",
    "KNeighborsClassifier": "models.neighbors.classification",
    "KNeighborsClassifierCV": "model_selection.knn_cv",
    "KNeighborsRegressor": "models.neighbors.regression",
    "KNeighborsRegressorCV": "model_selection.knn_cv",
    "KNeighborsTransformer": "models.neighbors.graph",
    "KernelDensity": "models.density",
    "LocalOutlierFactor": "models.neighbors.outlier_factor",
    "LocalRegressor": "models.local.regressor",
    "NearestNeighbors": "models.neighbors.unsupervised",
    "NearkinWarning": "_exceptions",
    "RBFNetworkClassifier": "models.rbf.classifier",
    "RBFNetworkRegressor": "models.rbf.regressor",
    "RadiusNeighborsClassifier": "models.neighbors.classification",
    "RadiusNeighborsRegressor": "models.neighbors.regression",
    "RadiusNeighborsTransformer": "models.neighbors.graph",
    "SVC": "models.svm.classifier",
    "SVR": "models.svm.regressor",
    "OneClassSVM": "models.svm.one_class",
    "TableEncoder": "preprocessing",
    "bayes_error_bounds": "evaluation.bayes_bounds",
    "estimate_error": "evaluation.estimate",
    "kneighbors_graph": "models.neighbors.graph",
    "load": "storage",
    "pairwise_distances": "models.neighbors.pairwise",
    "radius_neighbors_graph": "models.neighbors.graph",
    "save": "storage",
    "write_report": "report.write",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("spatial", "plot", "distributed"):  # not in __all__: two load Matplotlib and Dask
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return getattr(import_module(f"nearkin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    # help() loads all these, and Dask may be absent.
    return [*__all__, "__version__", "spatial", "plot"]
