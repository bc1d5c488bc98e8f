"""TFLite's resource variables, as a network's state."""

from dataclasses import replace

from armnn_cl import layers
from armnn_cl.errors import UnsupportedError
from armnn_cl.ir.graph import Network, State, require
from armnn_cl.ir.tensor import Tensor, TensorInfo
from armnn_cl.passes.folding import add_or_fold


class Variables:
    """The variables of all subgraphs, by name."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._states: dict[str, State] = {}
        self._initial: dict[str, Tensor] = {}
        self.initializing = False  # while the subgraph that runs only once is converted

    def assign(self, name: str, value: Tensor) -> None:
        """Set the value that later reads see, in this run or the next."""
        if self.initializing:
            if value.value is None:
                raise UnsupportedError(f"the first value of the variable {name!r} is not a constant")
            self._initial[name] = value
            return
        state = self._state(name, value.info)
        if (value.shape, value.dtype) != (state.current.shape, state.current.dtype):
            raise UnsupportedError(f"the variable {name!r} changes from {state.current.info} to {value.info}")
        state.next = value

    def read(self, name: str, declared: TensorInfo) -> Tensor:
        """The latest value, under the quantization that its reader declares."""
        known = name in self._initial or (name in self._states and not self.initializing)
        require(known, f"the variable {name!r} is read before anything assigns it")
        value = self._initial[name] if self.initializing else self._state(name, declared).next
        require(value.dtype == declared.dtype, f"the variable {name!r} is {value.info}, but is read as {declared}")
        wanted = replace(declared, shape=value.shape)
        if wanted == value.info:
            return value
        return add_or_fold(self._network, layers.MemCopy(), [value], [wanted], name)[0]

    def _state(self, name: str, kind: TensorInfo) -> State:
        if name not in self._states:
            first = self._initial.get(name)
            if first is not None:
                kind = replace(kind, shape=first.shape) if kind.dtype == first.dtype else first.info
            self._states[name] = self._network.state(name, kind, 0 if first is None else first.constant)
        return self._states[name]
