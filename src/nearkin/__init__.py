"""Learning from the nearest examples, on fast exact search.

The names in ``__all__``, ``nearkin.plot`` and ``nearkin.distributed`` are public; every other
submodule is internal. Names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin import distributed as distributed
    from nearkin import plot as plot
    from nearkin._exceptions import NearkinWarning as NearkinWarning
    from nearkin.models.graphs import kneighbors_graph as kneighbors_graph
    from nearkin.models.graphs import radius_neighbors_graph as radius_neighbors_graph
    from nearkin.models.knn_classifier import KNeighborsClassifier as KNeighborsClassifier
    from nearkin.models.knn_regressor import KNeighborsRegressor as KNeighborsRegressor
    from nearkin.models.local.regressor import LocalRegressor as LocalRegressor
    from nearkin.models.nearest_neighbors import NearestNeighbors as NearestNeighbors
    from nearkin.models.pairwise import pairwise_distances as pairwise_distances
    from nearkin.models.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearkin.models.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearkin.models.rbf.classifier import RBFNetworkClassifier as RBFNetworkClassifier
    from nearkin.models.rbf.regressor import RBFNetworkRegressor as RBFNetworkRegressor
    from nearkin.models.samplers.estimators import CondensedNeighbors as CondensedNeighbors
    from nearkin.models.samplers.estimators import EditedNeighbors as EditedNeighbors
    from nearkin.models.svm.classifier import SVC as SVC
    from nearkin.models.transformers import KNeighborsTransformer as KNeighborsTransformer
    from nearkin.models.transformers import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearkin.preprocessing import TableEncoder as TableEncoder
    from nearkin.storage import load as load
    from nearkin.storage import save as save
    from nearkin.tuning.auto.classifier import AutoClassifier as AutoClassifier
    from nearkin.tuning.auto.regressor import AutoRegressor as AutoRegressor
    from nearkin.tuning.bounds import bayes_error_bounds as bayes_error_bounds
    from nearkin.tuning.estimate import estimate_error as estimate_error
    from nearkin.tuning.knn_cv import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearkin.tuning.knn_cv import KNeighborsRegressorCV as KNeighborsRegressorCV
    from nearkin.tuning.weighting.weighter import FeatureWeighter as FeatureWeighter

__version__ = "0.1.0"

_HOMES = {
    "AutoClassifier": "tuning.auto.classifier",
    "AutoRegressor": "tuning.auto.regressor",
    "CondensedNeighbors": "models.samplers.estimators",
    "EditedNeighbors": "models.samplers.estimators",
    "FeatureWeighter": "tuning.weighting.weighter",
    "KNeighborsClassifier": "models.knn_classifier",
    "KNeighborsClassifierCV": "tuning.knn_cv",
    "KNeighborsRegressor": "models.knn_regressor",
    "KNeighborsRegressorCV": "tuning.knn_cv",
    "KNeighborsTransformer": "models.transformers",
    "LocalRegressor": "models.local.regressor",
    "NearestNeighbors": "models.nearest_neighbors",
    "NearkinWarning": "_exceptions",
    "RBFNetworkClassifier": "models.rbf.classifier",
    "RBFNetworkRegressor": "models.rbf.regressor",
    "RadiusNeighborsClassifier": "models.radius",
    "RadiusNeighborsRegressor": "models.radius",
    "RadiusNeighborsTransformer": "models.transformers",
    "SVC": "models.svm.classifier",
    "TableEncoder": "preprocessing",
    "bayes_error_bounds": "tuning.bounds",
    "estimate_error": "tuning.estimate",
    "kneighbors_graph": "models.graphs",
    "load": "storage",
    "pairwise_distances": "models.pairwise",
    "radius_neighbors_graph": "models.graphs",
    "save": "storage",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("plot", "distributed"):  # not in __all__, which would load Matplotlib and Dask
        return import_module(f"nearkin.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return getattr(import_module(f"nearkin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "plot"]  # help() loads all these, and Dask may be absent
