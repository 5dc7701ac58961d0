"""What `explain` needs from an SVC: its support vectors, and a sample of typical rows."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearkin._typing import Array
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows, flat
from nearkin.models.explain import ReferenceSet
from nearkin.models.svm.kernels.functions import BuiltinKernel
from nearkin.models.svm.kernels.loops import AbsDiffTerms
from nearkin.models.svm.model import SVMModel
from nearkin.search import Searcher
from nearkin.search.sampling import repeatable_sample

_TYPICAL_ROWS = 500

# Kept from the first use, since unusualness measures each searcher's rows against each other.
_SEARCHERS: WeakKeyDictionary[SVMModel, list[Searcher | None]] = WeakKeyDictionary()


def typical_rows(rows: Points, model: SVMModel) -> Points | None:
    """Return a sample of the training rows, against which a query's unusualness is measured.

    Support vectors lie at the borders between classes, so against them the middle of a class would
    look unusual.
    """
    return None if model.vectors is None else rows[repeatable_sample(len(rows), _TYPICAL_ROWS)]


def _is_measurable(rows: Any) -> bool:
    """Return whether these are rows of finite numbers, which a user's kernel does not require."""
    return isinstance(rows, np.ndarray | SparseRows) and bool(np.isfinite(flat(rows)[1]).all())


def support_reference_set(model: SVMModel, classes: Array, typical: Points | None) -> ReferenceSet:
    """Return the support vectors as the rows that `explain` can list."""
    if model not in _SEARCHERS:
        kernel = model.kernel
        is_laplace = isinstance(kernel, BuiltinKernel) and isinstance(kernel.terms, AbsDiffTerms)
        metric = make_metric("manhattan" if is_laplace else "euclidean")
        _SEARCHERS[model] = [
            Searcher(rows, metric, "brute", n_jobs=1, copy=False) if _is_measurable(rows) else None
            for rows in (model.vectors, typical)
        ]
    (vectors, sample), targets = _SEARCHERS[model], np.repeat(classes, model.counts)
    return ReferenceSet(vectors, targets, positions=model.support, typical=sample)
