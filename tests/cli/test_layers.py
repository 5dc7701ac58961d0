import re
from pathlib import Path

import pytest

import nearkin.cli

LAYERS = ["app", "commands", "load_model", "cluster", "workflows", "output", "inputs", "options"]
PACKAGE = Path(nearkin.cli.__file__).parent


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below_it(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/*.py")]:
        imported = re.findall(r"from nearkin\.cli(?:\.| import )(\w+)", path.read_text("utf-8"))
        assert set(imported) <= set(LAYERS[LAYERS.index(layer) :]), path
