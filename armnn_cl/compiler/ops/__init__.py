"""The lowerings, which turn a step into candidate kernels. Each module here registers its own with `lowers`."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
