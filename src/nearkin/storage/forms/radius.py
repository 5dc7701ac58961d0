"""The stored forms of the radius estimators and the graph transformers: as for kNN."""

from nearkin.models.outliers import outlier_labels
from nearkin.models.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from nearkin.models.transformers import KNeighborsTransformer, RadiusNeighborsTransformer
from nearkin.storage.forms import neighbors
from nearkin.storage.forms.registry import State, register
from nearkin.storage.forms.rows import require_unchanged


def _store_classifier(model: RadiusNeighborsClassifier) -> State:
    asked = outlier_labels(model.outlier_label, model._all_classes(), model._voters)
    require_unchanged("outlier_label", asked == model.outlier_label_)
    return neighbors._store_classifier(model)


register(KNeighborsTransformer, neighbors._store_search, neighbors._restore_search)
register(RadiusNeighborsTransformer, neighbors._store_search, neighbors._restore_search)
register(RadiusNeighborsRegressor, neighbors._store_regressor, neighbors._restore_regressor)
register(RadiusNeighborsClassifier, _store_classifier, neighbors._restore_classifier)
