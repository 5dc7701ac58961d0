"""The stored form of the samplers: which rows they kept. They hold no rows."""

import numpy as np

from nearkin._state.fields import Fields, State, require
from nearkin.models.common.stored_rows import restore_names, store_names
from nearkin.models.samplers.base import Sampler
from nearkin.models.samplers.estimators import CondensedNeighbors, EditedNeighbors
from nearkin.storage.forms.registry import register


def _store(sampler: Sampler) -> State:
    is_kept = np.zeros(sampler.n_samples_fit_, bool)
    is_kept[sampler.sample_indices_] = True
    return {
        "n_rows": sampler.n_samples_fit_,
        "n_columns": sampler.n_features_in_,
        **store_names(sampler),
        "is_kept": is_kept,
    }


def _restore(sampler: Sampler, state: Fields) -> None:
    n_rows, n_columns = state.get("n_rows", int), state.get("n_columns", int)
    is_kept = state.array("is_kept", "b", n_rows)
    require(n_columns > 0 and is_kept.any(), "a sampler has no columns or no rows")
    sampler.n_samples_fit_, sampler.n_features_in_ = n_rows, n_columns
    sampler.sample_indices_ = np.flatnonzero(is_kept)
    restore_names(sampler, state)


register(CondensedNeighbors, _store, _restore)
register(EditedNeighbors, _store, _restore)
