"""TFLite's variables, as a network's state."""

from dataclasses import dataclass, field, replace

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import UnsupportedError
from armnn_cl.importers.tflite.schema import OperatorRecord, TensorRecord
from armnn_cl.ir.graph import Network, State, require
from armnn_cl.ir.tensor import DataType, Tensor, TensorInfo
from armnn_cl.passes.folding import add_or_fold


def variable_name(record: OperatorRecord) -> str:
    """Return the name of the resource variable that a VAR_HANDLE stands for."""
    parts = (record.options.get(key, b"").decode(errors="replace") for key in ("container", "shared_name"))
    return "/".join(filter(None, parts))


class Handle(Tensor):
    """Names a resource variable. It is a constant Tensor so that subgraphs and stages hand it on as they do any."""

    def __init__(self, name: str) -> None:
        super().__init__(name, TensorInfo((), DataType.Signed32), np.zeros((), np.int32))


@dataclass(frozen=True)
class KnownVariables:
    """What the stages so far have shown of the resource variables. A run hands on their values, by name."""

    initial: dict[str, Tensor] = field(default_factory=dict)
    infos: dict[str, TensorInfo] = field(default_factory=dict)


class Variables:
    """The variables of all subgraphs in one stage, by name."""

    def __init__(self, network: Network, earlier: KnownVariables | None = None) -> None:
        self._network = network
        self.known = KnownVariables(dict(earlier.initial), dict(earlier.infos)) if earlier else KnownVariables()
        self.initializing = False  # while the subgraph that runs only once is converted

    def of_tensor(self, name: str, record: TensorRecord) -> State:
        """Return the state of a tensor that is itself a variable, as an LSTM's are."""
        if name not in self._network.states:
            info = replace(record.info, shape=record.default_shape)
            zero = info.quantization.zero_point if info.quantization and info.dtype == np.int8 else 0  # as in LiteRT
            self._network.state(name, info, zero)
        return self._network.states[name]

    def assign(self, name: str, value: Tensor) -> None:
        """Set the value that later reads see, in this run or the next."""
        if self.initializing:
            if value.value is None:
                raise UnsupportedError(f"the first value of the variable {name!r} is not a constant")
            self.known.initial[name] = value
            return
        state = self._state(name, value.info)
        if (value.shape, value.dtype) != (state.current.shape, state.current.dtype):
            raise UnsupportedError(f"the variable {name!r} changes from {state.current.info} to {value.info}")
        state.next = value

    def read(self, name: str, declared: TensorInfo) -> Tensor:
        """The latest value, under the quantization that its reader declares."""
        known = name in self.known.initial or (name in self.known.infos and not self.initializing)
        require(known, f"the variable {name!r} is read before anything assigns it")
        value = self.known.initial[name] if self.initializing else self._state(name, declared).next
        require(value.dtype == declared.dtype, f"the variable {name!r} is {value.info}, but is read as {declared}")
        wanted = replace(declared, shape=value.shape)
        if wanted == value.info:
            return value
        return add_or_fold(self._network, layers.MemCopy(), [value], [wanted], name)[0]

    def _state(self, name: str, kind: TensorInfo) -> State:
        if name not in self._network.states:
            first = self.known.initial.get(name)
            if first is not None:
                kind = replace(kind, shape=first.shape) if kind.dtype == first.dtype else first.info
            fixed = replace(kind, shape=tuple(int(size or 0) for size in kind.shape))  # a state has one size
            info = self.known.infos.setdefault(name, fixed)
            self._network.state(name, info, 0 if first is None else first.constant)
        return self._network.states[name]
