"""What the fronts share: errors that two kinds of `except` catch, and the options for their executors."""

import contextlib
import functools
import inspect
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from armnn_cl.api import Executor
from armnn_cl.errors import Error, InputError

ExecutorOptions = Mapping[str, Any] | None


def also(error: Error, *foreign: type[Exception]) -> Error:
    """The same error, of a class that is also what the other library would raise."""
    if all(isinstance(error, kind) for kind in foreign):
        return error
    bases: tuple[Any, ...] = (type(error), *foreign)
    return _joined(*bases)(*error.args).with_traceback(error.__traceback__)


@functools.cache
def _joined(own: type[Error], *foreign: type[Exception]) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:  # a process pool pickles errors, and this class has no name to import
        return also, (own(*error.args), *foreign)

    return type(own.__name__, (own, *foreign), {"__module__": own.__module__, "__reduce__": reduce})


@contextlib.contextmanager
def raising(*foreign: type[Exception]) -> Iterator[None]:
    """Make the errors of a block or a function also of these types."""
    try:
        yield
    except Error as error:
        raise also(error, *foreign) from error.__cause__


def checked_options(options: ExecutorOptions, taken: Collection[str] = ()) -> dict[str, Any]:
    """Arguments for `Executor`, without those that the front sets itself."""
    known = [name for name in inspect.signature(Executor).parameters if name not in ("model", "signature", *taken)]
    if not isinstance(options, Mapping | None):
        raise InputError(f"executor_options is {type(options).__name__}; must be a dict")
    for name in options or {}:
        if name not in known:
            raise InputError(f"there is no executor option {name!r}; choose from {', '.join(known)}")
    return dict(options or {})
