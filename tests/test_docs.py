"""The docs tell the truth."""

import re

from scripts import layer_docs
from tests.harness import ROOT


def test_the_page_of_layers_is_current():
    assert layer_docs.PAGE.read_text(encoding="utf-8") == layer_docs.page(), "run python -m scripts.layer_docs"


def test_the_example_of_building_a_network_runs():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(next(example for example in examples if "Network()" in example), names)
    assert list(names["network"].outputs) == ["y"]
