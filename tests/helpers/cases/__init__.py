"""One table of cases for every backend and target.

A case is a function that draws an operator's shapes and options, and adds it to a TFLite model. Many drawn cases share
one model, and so one compiled program. LiteRT's reference kernels give the right answers.
"""

import importlib
import pkgutil

from tests.helpers.cases.drawing import CASES

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

FAMILIES = sorted({case.family for case in CASES})
