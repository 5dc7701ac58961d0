import numpy as np
import pytest

from nearkin.models.common.target_type import holds_classes


@pytest.mark.parametrize(
    ("values", "repeats", "expected"),
    [
        (["a", "b", "c"], 1, True),
        ([True, False], 1, True),
        ([0, 1], 1, True),
        ([-999.0, 999.0], 1, True),
        ([0, 1, 2], 5, True),
        ([0, 1, 2], 4, False),
        (range(12), 5, True),
        (range(13), 100, False),
        ([0.5, 1.5], 100, False),
        ([2007, 2008], 100, False),
        ([np.iinfo(np.int64).min, 0], 100, False),
    ],
)
@pytest.mark.parametrize("dtype", [None, object])
def test_classes_are_text_or_a_few_small_whole_numbers(values, repeats, expected, dtype):
    assert holds_classes(np.array(list(values) * repeats, dtype)) is expected
