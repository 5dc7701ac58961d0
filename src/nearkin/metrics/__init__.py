"""The distances. Each is a small immutable `Metric`, which says what inputs and indexes it allows.

A module here names its distances with `registry.register_metric`. Nothing else needs to know of it.
Every search imports them all, so they import `preprocessing`, SciPy and scikit-learn only inside
the functions that need those.
"""

from importlib import import_module
from pkgutil import iter_modules

from nearkin.metrics.base import InputKind, Metric
from nearkin.metrics.registry import make_metric, make_metrics

__all__ = ["InputKind", "Metric", "make_metric", "make_metrics"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
