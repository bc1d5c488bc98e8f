"""What each backend accepts, and the profiles of the devices that kernels are made for."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    if _module.name.endswith("_checks"):
        importlib.import_module(f"{__name__}.{_module.name}")
