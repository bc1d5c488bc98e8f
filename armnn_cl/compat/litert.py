"""The interface of `ai_edge_litert.interpreter` and `tflite_runtime.interpreter`. docs/moving.md says what differs."""

import enum
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.api import Executor
from armnn_cl.compat import _usage
from armnn_cl.compat._common import ExecutorOptions, also, checked_options, environment_options, raising
from armnn_cl.compat._delegate import Delegate, delegate_options, load_delegate
from armnn_cl.compat._fallback import LITERT
from armnn_cl.compat._real_interpreter import or_real, real_interpreter
from armnn_cl.compat._subgraph import Subgraph
from armnn_cl.errors import InputError, ModelError, UnsupportedError
from armnn_cl.importers.foreign import refuse_by_content
from armnn_cl.importers.tflite.schema import read_file
from armnn_cl.ir.tensor import Array

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

_Details = dict[str, Any]


class OpResolverType(enum.Enum):
    """LiteRT's sets of kernels. Whichever is chosen, the results are those of its reference kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """Runs a TFLite model through tensors that are known by their indices in the file.

    `executor_options` are `armnn_cl.Executor`'s. The arguments that steer LiteRT's own kernels have no effect.
    """

    _real_one: Any = None  # the real package's interpreter, once that has the model

    @raising(ValueError)
    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        executor_options: ExecutorOptions = None,
    ) -> None:
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise InputError(f"the op resolver type is {experimental_op_resolver_type!r}; must be an OpResolverType")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise InputError(f"num_threads is {num_threads!r}; must be an int of at least 1")
        if bool(model_path) == bool(model_content):
            raise InputError("give either model_path or model_content")
        self._usage_name = _usage.model_name(model_path or model_content or b"")
        self._resources: dict[str, Array] = {}
        self._subgraphs: dict[str | int, Subgraph] = {}
        self._for_real = {
            "experimental_delegates": list(experimental_delegates or ()),
            "num_threads": num_threads,
            "experimental_op_resolver_type": experimental_op_resolver_type,
            "experimental_preserve_all_tensors": experimental_preserve_all_tensors,
        }
        try:
            if experimental_preserve_all_tensors and LITERT.names():
                raise UnsupportedError("the program wants the intermediate tensors")
            delegated = [delegate_options(delegate) for delegate in experimental_delegates or ()]
            arguments = checked_options(executor_options, ["input_shapes", "pictures"])
            self._options = environment_options() | next(iter(delegated), {}) | arguments
            self._contents, label = _contents(model_path, model_content)
            self._file = read_file(self._contents, label)
            self._main = self._subgraph(0)
        except Exception as error:
            self._leave(error, model_path=model_path and os.fspath(model_path), model_content=model_content)

    @property
    def executor(self) -> Executor | None:
        """What runs the model once its tensors are allocated, for its report and profile."""
        return None if self._real_one else self._main.executor

    @or_real
    def allocate_tensors(self) -> None:
        """Plan and compile for the inputs' shapes, and give the inputs and outputs their memory."""
        try:
            self._main.allocate()
        except Exception as error:
            self._leave(error, self._main, model_content=self._contents)
            self._real_one.allocate_tensors()

    @or_real
    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        """Give an input another shape. With `strict`, only the sizes that the file leaves open may change."""
        self._main.resize(input_index, tensor_size, strict)

    @or_real
    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copy an array of the tensor's type and shape into it."""
        self._main.fill(tensor_index, value)

    def invoke(self) -> None:
        """Compute the outputs from the inputs."""
        if self._real_one is None:
            try:
                return self._main.invoke(self._usage_name)
            except Exception as error:
                self._leave(error, self._main, model_content=self._contents)
        with _usage.counting(self._usage_name, None):
            self._real_one.invoke()
        return None

    @or_real
    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of an input, an output or a constant."""
        return self._numbered(subgraph_index).array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor's present memory."""
        return lambda: self._real_one.tensor(tensor_index)() if self._real_one else self._main.array(tensor_index)

    @or_real
    def reset_all_variables(self) -> None:
        """Reset the variable tensors, such as an LSTM's state. As in LiteRT, resource variables keep their values."""
        for subgraph in self._subgraphs.values():
            subgraph.reset_variable_tensors()

    @or_real
    def get_input_details(self) -> list[_Details]:
        """Each input's name, index, shape, type and quantization."""
        return [self._main.details(index) for index in self._main.graph.inputs]

    @or_real
    def get_output_details(self) -> list[_Details]:
        """Each output's name, index, shape, type and quantization."""
        return [self._main.details(index) for index in self._main.graph.outputs]

    @or_real
    def get_tensor_details(self, subgraph_index: int = 0) -> list[_Details]:
        """The details of every tensor that the file has in a subgraph."""
        subgraph = self._numbered(subgraph_index)
        return [subgraph.details(index) for index in range(len(subgraph.graph.tensors))]

    @or_real
    def num_subgraphs(self) -> int:
        """How many subgraphs the file has."""
        return len(self._file.graphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's inputs and outputs."""
        signatures = self._get_full_signature_list()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A function that runs a signature. The key may be left out if there is only one."""
        if signature_key is None and len(signatures := self.get_signature_list()) == 1:
            (signature_key,) = signatures
        return SignatureRunner(self, signature_key)

    @or_real
    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        """With the tensors' indices. LiteRT's is private too, but Coral's detection helpers call it."""
        return {
            key: {"inputs": dict(sorted(inputs.items())), "outputs": dict(sorted(outputs.items()))}
            for key, (_, inputs, outputs) in self._file.signatures.items()
        }

    if not TYPE_CHECKING:  # or else a misspelled attribute would pass

        def __getattr__(self, name: str) -> Any:
            if self._real_one is not None:
                return getattr(self._real_one, name)
            if not LITERT.has_method("Interpreter", name):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return functools.partial(self._call_real, name)

    def _call_real(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Give the model to the real package for a method that only it has."""
        if self._real_one is None:
            self._leave(UnsupportedError(f"the program calls {name}"), self._main, model_content=self._contents)
        return getattr(self._real_one, name)(*arguments, **keywords)

    def _leave(self, error: Exception, main: Subgraph | None = None, **source: Any) -> None:
        """Give the model to the real package, or raise the error. Variables cannot go along, so they forbid it."""
        has_state = any(subgraph.has_state for subgraph in self._subgraphs.values())
        if has_state or not LITERT.takes_over_after(self._usage_name, error):
            raise error
        arguments = self._for_real | source
        self._real_one = LITERT.take_over(self._usage_name, error, lambda x: real_interpreter(x, arguments, main))
        for subgraph in self._subgraphs.values():
            subgraph.executor = None

    def _numbered(self, index: int) -> Subgraph:
        """A subgraph is one set of tensors, whether it is reached by its index or by its signature."""
        if not 0 <= index < self.num_subgraphs():
            raise also(InputError(f"there is no subgraph {index}; the model has {self.num_subgraphs()}"), ValueError)
        keys = [key for key, (own, _, _) in self._file.signatures.items() if own == index != 0]
        return self._subgraph(keys[0] if keys else index)

    def _subgraph(self, key: str | int) -> Subgraph:
        if isinstance(key, str) and self._file.signatures[key][0] == 0:
            key = 0
        if key not in self._subgraphs:
            self._subgraphs[key] = Subgraph(self._contents, self._file, key, self._options, self._resources)
        return self._subgraphs[key]


class SignatureRunner:
    """Runs one signature. It shares tensors and resource variables with its interpreter."""

    @raising(ValueError)
    def __init__(self, interpreter: Interpreter, signature_key: str | None) -> None:
        signatures = interpreter._get_full_signature_list()
        if signature_key is None or signature_key not in signatures:
            raise InputError(f"the signature key is {signature_key!r}; the model has {list(signatures) or 'none'}")
        self._inputs, self._outputs = (signatures[signature_key][side] for side in ("inputs", "outputs"))
        self._interpreter, self._key = interpreter, signature_key

    @property
    def _real_one(self) -> Any:
        real = self._interpreter._real_one
        return real and real.get_signature_runner(self._key)

    @property
    def _subgraph(self) -> Subgraph:
        return self._interpreter._subgraph(self._key)

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, Array]:
        """The outputs for these inputs, which are resized to fit."""
        interpreter = self._interpreter
        if interpreter._real_one is None:
            try:
                return self._run(inputs)
            except Exception as error:
                interpreter._leave(error, interpreter._main, model_content=interpreter._contents)
        with _usage.counting(interpreter._usage_name, None):
            return dict(self._real_one(**inputs))

    def _run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise also(InputError(f"the inputs are {list(inputs)}; must be {list(self._inputs)}"), ValueError)
        for name, index in self._inputs.items():
            self._subgraph.resize(index, np.shape(inputs[name]))
        self._subgraph.allocate()
        for name, index in self._inputs.items():
            self._subgraph.fill(index, inputs[name])
        self._subgraph.invoke(self._interpreter._usage_name)
        return {name: self._subgraph.array(index).copy() for name, index in self._outputs.items()}

    @or_real
    def get_input_details(self) -> dict[str, _Details]:
        """Each input's details, under its name in the signature."""
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    @or_real
    def get_output_details(self) -> dict[str, _Details]:
        """Each output's details, under its name in the signature."""
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


def _contents(path: str | os.PathLike[str] | None, content: bytes | None) -> tuple[bytes, str]:
    """The file's bytes, and what messages call it."""
    label = repr(os.fspath(path)) if path else "the model"
    try:
        contents = Path(path).read_bytes() if path else bytes(content or b"")
    except OSError as error:
        raise ModelError(f"cannot read {label}: {error.strerror}") from None
    if contents[4:8] != b"TFL3":
        refuse_by_content(contents, label)
        raise ModelError(f"{label} is not a TFLite model")
    return contents, label
