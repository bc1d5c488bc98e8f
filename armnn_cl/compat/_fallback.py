"""Decides when the real package takes a model over. That happens only after `install`, and never under `--strict`."""

import itertools
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from armnn_cl.compat import _names, _usage
from armnn_cl.errors import Error, InputError, printable
from armnn_cl.folders import cache_folder
from armnn_cl.placement.policy import BACKENDS, GPU

_Result = TypeVar("_Result")


def is_strict() -> bool:
    """Return whether this process runs under `exec --strict`."""
    return bool(os.environ.get(_names.STRICT))


@dataclass(frozen=True)
class RealPackage:
    """A package that a front stands in for, with the modules under which it may be installed."""

    title: str
    modules: tuple[str, ...]

    def names(self) -> Mapping[str, Any]:
        """Return what the package defines, which is nothing unless it may take models over."""
        if is_strict() or not _names.is_installed():
            return {}
        imported_first = sorted(self.modules, key=lambda name: name not in sys.modules)
        return next(filter(None, map(_names.real_names, imported_first)), {})

    def has_method(self, kind: str, name: str) -> bool:
        """Return whether the package may take models over, and its class of this name has the method."""
        return not name.startswith("__") and callable(getattr(self.names().get(kind), name, None))

    def require_device(self, options: Mapping[str, Any]) -> None:
        """Raise DeviceError where an executor would settle for numpy, if that is forbidden or the package is there."""
        if GPU in options.get("backends", BACKENDS) and (is_strict() or self.names()):
            from armnn_cl.runtime.opencl.devices import choose_device, survey

            found = survey(cache_folder(options.get("cache_dir")))
            choose_device(found.usable, None, found.unusable)

    def takes_over_after(self, model: str, error: Exception) -> bool:
        """Return whether the package gets a model that failed here. The caller's own mistake stays an error."""
        if isinstance(error, InputError | Warning):
            return False
        if not self.names():
            _usage.note(model, f"failed: {_cause(error)}")
            return False
        return True

    def take_over(self, model: str, error: Exception, attempt: Callable[[Mapping[str, Any]], _Result]) -> _Result:
        """Return what `attempt` makes with the package's names. If it fails too, its error is the one to expect."""
        result = attempt(self.names())
        _usage.note(model, f"{self.title} runs it: {_cause(error)}")
        callers = (frame.f_globals.get("__package__") or "" for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = len(list(itertools.takewhile(lambda package: package.startswith("armnn_cl"), callers)))
        warnings.warn(printable(f"{self.title} runs {model} in armnn_cl's place: {_cause(error)}"), stacklevel=ours + 1)
        return result


ONNX_RUNTIME = RealPackage("ONNX Runtime", ("onnxruntime",))
LITERT = RealPackage("LiteRT", ("ai_edge_litert.interpreter", "tflite_runtime.interpreter"))


def _cause(error: Exception) -> str:
    return " ".join((str(error) if isinstance(error, Error) else repr(error)).split())
