"""A TFLite subgraph as LiteRT keeps one: tensors by index, which are resized, allocated, filled and run."""

import operator
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.api import Executor
from armnn_cl.compat import _usage
from armnn_cl.compat._common import also, raising
from armnn_cl.compat._fallback import LITERT
from armnn_cl.errors import InputError, UnsupportedError
from armnn_cl.importers.tflite.details import TensorDetails
from armnn_cl.importers.tflite.schema import FileRecord, TensorRecord
from armnn_cl.ir.generator import GENERATOR
from armnn_cl.ir.graph import unique
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.runtime.values import Value


class _Variables(ChainMap[str, Array]):
    """An executor's state. Variable tensors, such as an LSTM's, are its own; resource variables are the file's."""

    def __init__(self, tensors: Collection[str], resources: dict[str, Array]) -> None:
        super().__init__({}, resources)
        self._tensors = tensors

    def __setitem__(self, name: str, value: Array) -> None:
        own = name in self._tensors or name.rpartition("#")[0] in self._tensors
        self.maps[0 if own else 1][name] = value

    def __delitem__(self, name: str) -> None:
        for values in self.maps:
            values.pop(name, None)


class _ResizableExecutor(Executor):
    def keep_state_in(self, variables: _Variables) -> None:
        seeded, self._states = self._states, cast(dict[str, Value], variables)
        self._states.update({name: value for name, value in seeded.items() if name not in variables})

    def resize(self, shapes: Mapping[str, Shape]) -> dict[str, Shape]:
        """Load the plans for these shapes, even where the file fixes others, as LiteRT does.

        Return the outputs' shapes. Where data decides them they are guesses, or missing.
        """
        with self._lock:
            self._plans.prepare({name: shapes[name] for name in self.inputs})
            self.inputs = {name: replace(info, shape=shapes[name]) for name, info in self.inputs.items()}
            last = self._plans.latest[-1]
            found = {} if last.plan.continuation else {name: tensor.info for name, tensor in last.outputs.items()}
            if len(self._plans.latest) == 1:
                self.outputs = found or self.outputs
            return {name: cast(Shape, info.shape) for name, info in found.items()}


class Subgraph:
    """The subgraph of a signature, or else of this index. Only the first runs without a signature."""

    def __init__(
        self, contents: bytes, file: FileRecord, key: str | int, options: Mapping[str, Any], resources: dict[str, Array]
    ) -> None:
        self._contents, self._options = contents, options
        self._signature = key if isinstance(key, str) else None
        self.index = file.signatures[key][0] if isinstance(key, str) else key
        self.graph = graph = file.graphs[self.index]
        if isinstance(key, str):
            _, self._inputs, self._outputs = file.signatures[key]
        else:
            self._inputs, self._outputs = self._named(graph.inputs), self._named(graph.outputs)
        self._details = TensorDetails(contents, self.index)
        self._variables = _Variables({tensor.name for tensor in graph.tensors if tensor.variable}, resources)
        self._shapes = {index: graph.tensors[index].default_shape for index in (*graph.inputs, *graph.outputs)}
        self._arrays: dict[int, Array] | None = None  # the inputs and outputs, while they are allocated
        self.executor: _ResizableExecutor | None = None

    @property
    def is_allocated(self) -> bool:
        return self._arrays is not None

    @property
    def has_state(self) -> bool:
        """Whether a run has left a variable's value for the next."""
        return any(name != GENERATOR for name in self._variables)

    @raising(ValueError)
    def details(self, index: int) -> dict[str, Any]:
        record = self._record(index)
        return self._details.of(index, record.name, self._shapes.get(index, record.default_shape))

    def resize(self, index: int, sizes: ArrayLike, strict: bool = False) -> None:
        """As in LiteRT, a computed tensor takes any shape until the next allocation gives it the one that it needs."""
        name, wanted = self._record(index).name, np.array(sizes, np.int32)
        if index not in self.graph.inputs and self._record(index).value is not None:
            raise also(InputError(f"tensor {index} ({name!r}) is a constant, so it cannot be resized"), RuntimeError)
        shape = tuple(wanted.ravel().tolist())
        if wanted.ndim != 1 or np.any(wanted < 0):
            error = InputError(f"the new shape of input {name!r} is {wanted.tolist()}; must be a list of sizes")
            raise also(error, ValueError if wanted.ndim != 1 else RuntimeError)
        if strict and not _fits(shape, declared := self.details(index)["shape_signature"].tolist()):
            error = InputError(f"input {name!r} cannot become {list(shape)}: strict changes only the -1 in {declared}")
            raise also(error, RuntimeError)
        if index in self._shapes and shape != self._shapes[index]:
            self._shapes[index], self._arrays = shape, None

    @raising(RuntimeError)
    def allocate(self) -> None:
        if self._arrays is not None:
            return
        shapes = {name: self._shapes[index] for name, index in self._inputs.items()}
        if self.executor is None:
            LITERT.require_device(self._options)
            self.executor = _ResizableExecutor(self._contents, signature=self._signature, **self._options)
            self.executor.keep_state_in(self._variables)
        found, outputs = self.executor.resize(shapes), self.executor.outputs
        self._arrays = {
            index: np.zeros(found.get(name, self.graph.tensors[index].default_shape), outputs[name].dtype)
            for name, index in self._outputs.items()
        } | {index: np.zeros(shapes[name], self.executor.inputs[name].dtype) for name, index in self._inputs.items()}
        self._shapes |= {index: array.shape for index, array in self._arrays.items()}
        self.reset_variable_tensors()

    @raising(ValueError)
    def array(self, index: int) -> Array:
        """The tensor's own memory. A constant's is read-only."""
        record = self._record(index)
        if self._arrays is not None and index in self._arrays:
            return self._arrays[index].view()
        if record.value is not None:
            constant = record.value.view()
            constant.flags.writeable = False
            return constant
        if index in self._shapes:
            raise InputError(f"tensor {index} ({record.name!r}) has no memory yet; call allocate_tensors() first")
        raise UnsupportedError(
            f"tensor {index} ({record.name!r}) is {'a variable' if record.variable else 'an intermediate result'}, "
            "which armnn_cl does not hand out; only inputs, outputs and constants can be reached"
        )

    def fill(self, index: int, value: ArrayLike) -> None:
        array, given = self.array(index), np.asarray(value)
        if not array.flags.writeable:
            problem = "it is a constant"
        elif given.dtype.newbyteorder("=") != array.dtype:
            problem = f"the value is {given.dtype}; must be {array.dtype}"
        elif given.shape != array.shape:
            problem = f"the value has the shape {given.shape}; must have {array.shape}"
        else:
            array[...] = given
            return
        raise also(InputError(f"cannot set tensor {index} ({self._record(index).name!r}): {problem}"), ValueError)

    @raising(RuntimeError)
    def invoke(self, usage_name: str) -> None:
        arrays = self._arrays
        if arrays is None or self.executor is None:
            raise InputError("the model is not ready; call allocate_tensors() first, and again after a resize")
        with _usage.counting(usage_name, self.executor):
            results = self.executor.run({name: arrays[index] for name, index in self._inputs.items()})
        for name, index in self._outputs.items():
            if results[name].shape == arrays[index].shape:
                arrays[index][...] = results[name]  # in place, for the views that `tensor` gave
            else:  # data or a stand-in has decided the shape
                arrays[index], self._shapes[index] = results[name], results[name].shape

    def reset_variable_tensors(self) -> None:
        self._variables.maps[0].clear()

    def _record(self, index: int) -> TensorRecord:
        tensors = self.graph.tensors
        if not 0 <= operator.index(index) < len(tensors):
            raise also(InputError(f"there is no tensor {index}; the subgraph has {len(tensors)}"), ValueError)
        return tensors[index]

    def _named(self, indices: list[int]) -> dict[str, int]:
        """Under the names that an executor gives them."""
        named: dict[str, int] = {}
        for index in indices:
            named[unique(self.graph.tensors[index].name, named)] = index
        return named


def _fits(shape: Shape, declared: Collection[int | None]) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(wanted in (None, -1, size) for size, wanted in pairs)
