import numpy as np
import pytest

from nearkin.model_selection.forward_folds import ForwardFolds


@pytest.mark.parametrize("seed", range(5))
def test_forward_folds_never_train_on_the_present_or_the_future(seed):
    times = np.random.default_rng(seed).integers(3 + 4 * seed, size=60)
    for train, test in ForwardFolds(1000).split(None, None, times):
        np.testing.assert_array_equal(train, np.flatnonzero(times < times[test].min()))
