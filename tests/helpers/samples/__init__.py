"""A sampler for each layer type: it adds one node, of drawn shapes and options, to a network built by hand."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
