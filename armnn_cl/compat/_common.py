"""What the fronts share: errors that two kinds of `except` catch, and the options for their executors."""

import contextlib
import functools
import inspect
import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from armnn_cl.api import Executor
from armnn_cl.errors import Error, InputError
from armnn_cl.placement.policy import BACKENDS, Policy
from armnn_cl.placement.targets import load_target

ExecutorOptions = Mapping[str, Any] | None

_FROM_ENVIRONMENT = ("precision", "device", "target", "backends")


def also(error: Error, *foreign: type[Exception]) -> Error:
    """The same error, of a class that is also what the other library would raise."""
    if all(isinstance(error, kind) for kind in foreign):
        return error
    # An error that has been through here before starts again from its own class, so that it still pickles.
    earlier = type(error).__bases__ if "_is_joined" in vars(type(error)) else (type(error),)
    bases: tuple[Any, ...] = tuple(dict.fromkeys([*earlier, *foreign]))
    return _joined(*bases)(*error.args).with_traceback(error.__traceback__)


@functools.cache
def _joined(own: type[Error], *foreign: type[Exception]) -> type[Error]:
    def reduce(error: Error) -> tuple[Any, ...]:  # a process pool pickles errors, and this class has no name to import
        return also, (own(*error.args), *foreign)

    members = {"__module__": own.__module__, "__reduce__": reduce, "_is_joined": True}
    return type(own.__name__, (own, *foreign), members)


@contextlib.contextmanager
def raising(*foreign: type[Exception]) -> Iterator[None]:
    """Make the errors of a block or a function also of these types."""
    try:
        yield
    except Error as error:
        raise also(error, *foreign) from error.__cause__


def environment_options() -> dict[str, Any]:
    """Return the arguments for `Executor` that ARMNN_CL_PRECISION and its like give. An empty one gives none."""
    options: dict[str, Any] = {}
    for name in _FROM_ENVIRONMENT:
        if text := os.environ.get(variable := f"ARMNN_CL_{name.upper()}", "").strip():
            options |= from_text({name: text})
            try:  # here, so that the message can name the variable
                Policy(tuple(options.get("backends", BACKENDS)), options.get("precision", "fp32"), {}, {})
                load_target(options.get("target", "generic"))
            except InputError as error:
                raise InputError(f"{variable} is {text!r}, but {error}") from None
    return options


def from_text(options: Mapping[str, str]) -> dict[str, Any]:
    """Return arguments for `Executor` from their text, in which the backends have commas between them."""
    return {name: text.replace(",", " ").split() if name == "backends" else text for name, text in options.items()}


def checked_options(options: ExecutorOptions, taken: Collection[str] = ()) -> dict[str, Any]:
    """Arguments for `Executor`, without those that the front sets itself."""
    known = [name for name in inspect.signature(Executor).parameters if name not in ("model", "signature", *taken)]
    if not isinstance(options, Mapping | None):
        raise InputError(f"executor_options is {type(options).__name__}; must be a dict")
    for name in options or {}:
        if name not in known:
            raise InputError(f"there is no executor option {name!r}; choose from {', '.join(known)}")
    return dict(options or {})
