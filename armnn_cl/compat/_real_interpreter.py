"""Moves a model from the LiteRT front to the real interpreter."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from armnn_cl.compat._delegate import Delegate
from armnn_cl.compat._subgraph import Subgraph

_Method = TypeVar("_Method", bound=Callable[..., Any])


def or_real(method: _Method) -> _Method:
    """Make a method call the one of the same name on `_real_one`, once the real package has the model."""

    @functools.wraps(method)
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if (real := self._real_one) is None:
            return method(self, *arguments, **keywords)
        return getattr(real, method.__name__)(*arguments, **keywords)

    return cast(_Method, call)


def real_interpreter(names: Mapping[str, Any], arguments: Mapping[str, Any], main: Subgraph | None = None) -> Any:
    """Return an interpreter of the real package, with the shapes and inputs that `main` has been given."""
    given = {name: value for name, value in arguments.items() if value}  # older versions know fewer
    if (resolver := given.pop("experimental_op_resolver_type").name) != "AUTO":
        given["experimental_op_resolver_type"] = names["OpResolverType"][resolver]
    given["experimental_delegates"] = [
        x for x in given.get("experimental_delegates", ()) if not isinstance(x, Delegate)
    ]
    real = names["Interpreter"](**given)
    if main:
        for index in main.graph.inputs:
            if (shape := main.details(index)["shape"].tolist()) != list(main.graph.tensors[index].default_shape):
                real.resize_tensor_input(index, shape)
        if main.is_allocated:
            real.allocate_tensors()
            for index in main.graph.inputs:
                real.set_tensor(index, main.array(index))
    return real
