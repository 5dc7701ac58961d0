"""What `explain` needs of an SVC: its support vectors, and what ordinary rows look like."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nearkin._typing import Array
from nearkin.metrics import make_metric
from nearkin.metrics.points import Points, SparseRows, flat
from nearkin.models.explain import ReferenceSet
from nearkin.models.svm.kernels.functions import Formula
from nearkin.models.svm.kernels.loops import AbsDiffTerms
from nearkin.models.svm.model import SVMModel
from nearkin.search import Searcher
from nearkin.search.sampling import fair_sample

_TYPICAL_ROWS = 500

# Kept from the first use, since unusualness measures each searcher's rows against each other.
_SEARCHERS: WeakKeyDictionary[SVMModel, list[Searcher | None]] = WeakKeyDictionary()


def typical_rows(rows: Points, machine: SVMModel) -> Points | None:
    """Support vectors lie at the borders, so by them the heart of a class would look unusual."""
    return None if machine.vectors is None else rows[fair_sample(len(rows), _TYPICAL_ROWS)]


def _is_measurable(rows: Any) -> bool:
    """Whether these are rows of finite numbers, which a user's kernel does not require."""
    return isinstance(rows, np.ndarray | SparseRows) and bool(np.isfinite(flat(rows)[1]).all())


def support_cases(machine: SVMModel, classes: Array, typical: Points | None) -> ReferenceSet:
    if machine not in _SEARCHERS:
        kernel = machine.kernel
        is_laplace = isinstance(kernel, Formula) and isinstance(kernel.terms, AbsDiffTerms)
        metric = make_metric("manhattan" if is_laplace else "euclidean")
        _SEARCHERS[machine] = [
            Searcher(rows, metric, "brute", n_jobs=1, copy=False) if _is_measurable(rows) else None
            for rows in (machine.vectors, typical)
        ]
    (vectors, sample), targets = _SEARCHERS[machine], np.repeat(classes, machine.counts)
    return ReferenceSet(vectors, targets, positions=machine.support, typical=sample)
