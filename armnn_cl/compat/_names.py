"""Puts the fronts under the names of the real packages.

A real package is imported as usual. Then the front's names cover its own, except for the package's own code. Without
one, the front's names fill an empty module.

`_startup/sitecustomize.py` loads this file by itself, so it imports only the standard library and runs on Python 3.8.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

STRICT = "ARMNN_CL_EXEC_STRICT"
# These are the interfaces' versions, for libraries that ask for a least one.
VERSIONS = {"onnxruntime": "1.20.0", "ai_edge_litert": "2.4.0", "tflite_runtime": "2.14.0"}

_ORT, _LITERT = "armnn_cl.compat.onnxruntime", "armnn_cl.compat.litert"
_CAPI = ("_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state")
_FRONTS = {
    "onnxruntime": _ORT,
    **{f"onnxruntime.capi.{name}": f"{_ORT}.capi.{name}" for name in _CAPI},
    "ai_edge_litert.interpreter": _LITERT,
    "tflite_runtime.interpreter": _LITERT,
}
_PACKAGES = ("onnxruntime", "onnxruntime.capi", "ai_edge_litert", "tflite_runtime")
# They do nothing in the front, and the real package must hear of them.
_LEFT_TO_THE_REAL = (
    "disable_telemetry_events",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
)


def install() -> None:
    """Put the fronts under the names `onnxruntime`, `tflite_runtime` and `ai_edge_litert.interpreter`.

    It holds for this process. A real package still serves whatever the fronts lack or refuse.
    """
    if is_installed():
        return
    sys.meta_path.insert(0, _Finder())
    for name in _FRONTS:
        if module := sys.modules.get(name):
            _cover(module, name)


def is_installed() -> bool:
    """Return whether `install` was called, in this copy of the module or in the one that was loaded at the start."""
    return any(hasattr(finder, "finds_armnn_cl_fronts") for finder in sys.meta_path)


def real_names(name: str) -> dict[str, Any]:
    """Return what the real module of this name defines, which is nothing if it is not installed."""
    names: dict[str, Any] = getattr(type(importlib.import_module(name)), "real_names", {})
    return names


class _Finder:
    """Finds the modules, and the versions that programs look up before they import them."""

    finds_armnn_cl_fronts = True

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        # Nothing is imported here: Python holds the lock that every other thread's import needs.
        if name not in _FRONTS and name not in _PACKAGES:
            return None
        if real := self._real_spec(name, path):
            real.loader = _Loader(name, real.loader)  # type: ignore[assignment]
            return real
        if "armnn_cl" not in sys.modules and not importlib.util.find_spec("armnn_cl"):
            return None
        loader: Any = _Loader(name, None)
        spec = ModuleSpec(name, loader, origin=__file__, is_package=name in _PACKAGES)
        spec.has_location = True
        return spec

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Yield a missing package's, but only if it is asked for by name: an installer must not list it."""
        name = re.sub(r"[-_.]+", "_", getattr(context, "name", None) or "").lower()
        if name in VERSIONS and not self._real_spec(name, None) and self.find_spec(name):
            from importlib.metadata import Distribution

            text = f"Metadata-Version: 2.1\nName: {name.replace('_', '-')}\nVersion: {VERSIONS[name]}\n"

            class Front(Distribution):
                def read_text(self, filename: str) -> str | None:
                    return text if filename == "METADATA" else None

                def locate_file(self, path: Any) -> Any:
                    return Path(__file__).parent / path

            yield Front()

    def _real_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        # Those before this one have had their turn, and one of them may be asking.
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later if hasattr(finder, "find_spec"))
        return next((spec for spec in specs if spec and spec.loader), None)  # a mere folder has no loader


class _Loader:
    """Loads a real module with its own loader, or fills an empty one."""

    def __init__(self, name: str, real: Any) -> None:
        self._name, self._real = name, real

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_real"), name)

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._real.create_module(spec) if self._real else None

    def exec_module(self, module: ModuleType) -> None:
        if not (self._real and self._load_real(module)):
            _fill(module, self._name)
        elif self._name in _FRONTS:
            _cover(module, self._name)

    def _load_real(self, module: Any) -> bool:
        name = self._name
        module.__loader__ = module.__spec__.loader = self._real
        try:
            self._real.exec_module(module)
        except Exception as error:  # as when it was built for another numpy
            if name.startswith("onnxruntime.") or not _front(_LITERT, name):  # with the first, the package fails too
                raise
            warnings.warn(f"armnn_cl serves {name} alone, since the real one fails: {error}", stacklevel=2)
            _empty(module)
            return False
        return True


def _front(front: str, name: str) -> ModuleType | None:
    """Import a front. If this Python cannot, say that the real module stays."""
    try:
        return importlib.import_module(front)
    except Exception as error:
        problem = f"{sys.executable} cannot import armnn_cl ({error}); install it there"
        if os.environ.get(STRICT):
            raise ImportError(f"{name} cannot run on the GPU: {problem}") from error
        if name.count(".") < 2:  # once for each package
            warnings.warn(f"{name} stays on the CPU: {problem}", stacklevel=2)
        return None


def _cover(module: ModuleType, name: str) -> None:
    front = _front(_FRONTS[name], name)
    if front is None or front is module:
        return
    held, package = vars(module), name.partition(".")[0]
    real = dict(held)
    ours = {
        key: value
        for key, value in _public(front).items()
        if key not in real or not (key in _LEFT_TO_THE_REAL or _is_error(value))  # our errors are of its classes too
    }

    class Covered(ModuleType):
        real_names = real

        def __getattribute__(self, key: str) -> Any:
            if key in ours and held.get(key) is real.get(key):  # or else the program has patched it
                caller = sys._getframe().f_back
                if not caller or str(caller.f_globals.get("__package__")).partition(".")[0] != package:
                    return ours[key]
            return super().__getattribute__(key)

        def __reduce__(self) -> tuple[Any, ...]:  # cloudpickle sends only plain modules by their names
            return importlib.import_module, (name,)

    module.__class__ = Covered


def _empty(module: ModuleType) -> None:
    """Forget what a failed import has left."""
    for key in [key for key in vars(module) if not key.startswith("__")]:
        delattr(module, key)
    for name in [name for name in sys.modules if name.startswith(f"{module.__name__}.")]:
        del sys.modules[name]
    if hasattr(module, "__path__"):
        module.__path__ = []


def _fill(module: ModuleType, name: str) -> None:
    if name in _FRONTS:
        vars(module).update(_public(importlib.import_module(_FRONTS[name])))
    if name in VERSIONS:
        vars(module)["__version__"] = VERSIONS[name]
    if name == "onnxruntime":  # programs reach these as attributes, without importing them
        for inner in _CAPI:
            importlib.import_module(f"onnxruntime.capi.{inner}")


def _public(front: ModuleType) -> dict[str, Any]:
    keys = getattr(front, "__all__", None) or [key for key in vars(front) if not key.startswith("_")]
    return {key: getattr(front, key) for key in keys}


def _is_error(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)
