"""ONNX Runtime's exception classes, and which of them each of our errors also is."""

import contextlib
import sys
from collections.abc import Iterator

from armnn_cl.compat._common import also
from armnn_cl.errors import DeviceError, Error, InputError, ModelError, UnsupportedError


class Fail(Exception):
    """Something failed for which there is no better class."""


class InvalidArgument(Exception):
    """A feed or an option does not fit the model."""


class NoSuchFile(Exception):
    """The model's file cannot be opened."""


class InvalidProtobuf(Exception):
    """The file is no ONNX model."""


class InvalidGraph(Exception):
    """The file is an ONNX model, but an invalid one."""


class NotImplemented(Exception):
    """No backend runs one of the model's operators."""


class EPFail(Exception):
    """The device or its driver failed."""


class RuntimeException(Exception):
    """A run failed although its arguments were right."""


class NoModel(Exception):
    """Programs import this class, and nothing here raises it."""


class EngineError(Exception):
    """Programs import this class, and nothing here raises it."""


class ModelLoaded(Exception):
    """Programs import this class, and nothing here raises it."""


class ModelLoadCanceled(Exception):
    """Programs import this class, and nothing here raises it."""


class ModelRequiresCompilation(Exception):
    """Programs import this class, and nothing here raises it."""


class NotFound(Exception):
    """Programs import this class, and nothing here raises it."""


class DeviceReset(Exception):
    """Programs import this class, and nothing here raises it."""


# ONNX Runtime reports a bad index or divisor as any of the first three, depending on the operator.
_KINDS: dict[type[Error], tuple[type[Exception], ...]] = {
    InputError: (InvalidArgument, RuntimeException, Fail),
    UnsupportedError: (NotImplemented, Fail),
    ModelError: (InvalidGraph, Fail),
    DeviceError: (EPFail, RuntimeException, Fail),
    Error: (Fail,),
}


def as_theirs(error: Error, *kinds: type[Exception]) -> Error:
    """Return an error that is also of these classes, or of those that ONNX Runtime would raise in its place."""
    kinds = kinds or next(theirs for ours, theirs in _KINDS.items() if isinstance(error, ours))
    # A program that catches the real package's classes has imported them.
    real = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state")
    return also(error, *dict.fromkeys([*kinds, *(getattr(real, kind.__name__, kind) for kind in kinds)]))


@contextlib.contextmanager
def raising_theirs() -> Iterator[None]:
    """Make the errors of a block also of ONNX Runtime's classes."""
    try:
        yield
    except Error as error:
        raise as_theirs(error) from error.__cause__
