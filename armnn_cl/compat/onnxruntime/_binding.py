"""`OrtValue` and `IOBinding`. An output stays on the device until the program looks at its memory."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from armnn_cl.compat._common import raising
from armnn_cl.errors import InputError
from armnn_cl.ir.tensor import Array
from armnn_cl.runtime.values import DeviceArray, Value, wrapped

if TYPE_CHECKING:
    from armnn_cl.compat.onnxruntime._session import InferenceSession

_DEVICE_TYPES = ("cpu", "gpu", "cuda", "cann", "dml", "webgpu", "npu")


class OrtValue:
    """A tensor, which is an array on the host or a `DeviceArray`. Either way it behaves as one in the host's memory."""

    def __init__(self, value: Value) -> None:
        self._value = value

    @classmethod
    @raising(RuntimeError)
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Return a value that shares a contiguous array's memory; or for another device than the CPU, a copy."""
        if not isinstance(numpy_obj, np.ndarray) or numpy_obj.dtype.kind in "OSU":
            raise InputError(f"an OrtValue is made from an array of numbers, not from {numpy_obj!r:.60}")
        return cls(np.asarray(numpy_obj, order="C") if _is_host(device_type) else wrapped(numpy_obj.copy()))

    @classmethod
    @raising(RuntimeError)
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Return a value that reads an array's bits as another type of the same size."""
        if (dtype := _dtype(onnx_element_type)).itemsize != data.itemsize:
            raise InputError(f"an array of {data.dtype} cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    @raising(RuntimeError)
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Return a value of zeros. The type is numpy's, or ONNX's number for it."""
        zeros = np.zeros(_shape(shape), _dtype(element_type))
        return cls(zeros if _is_host(device_type) else wrapped(zeros))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Return a value that shares the memory of another library's tensor on the host."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        """Return the value's own memory, which is on the host from now on."""
        if isinstance(self._value, DeviceArray):
            self._value = np.asarray(self._value)
        return self._value.view()

    def data_ptr(self) -> int:
        """Return the address of the memory that `numpy` gives."""
        return int(self.numpy().ctypes.data)

    @raising(RuntimeError)
    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrite the elements with as many others of the same type."""
        value = data._value if isinstance(data, OrtValue) else np.asarray(data)
        if (math.prod(value.shape), value.dtype) != (math.prod(self._value.shape), self._value.dtype):
            raise InputError(f"{_described(value)} cannot overwrite {_described(self._value)}")
        self._overwrite(value if value.shape == self._value.shape else np.asarray(value).reshape(self._value.shape))

    def shape(self) -> list[int]:
        """Return the size of each axis."""
        return list(self._value.shape)

    def element_type(self) -> int:
        """Return ONNX's number for the type."""
        from onnx.helper import np_dtype_to_tensor_dtype

        return int(np_dtype_to_tensor_dtype(self._value.dtype))

    def data_type(self) -> str:
        """Return the type as a `NodeArg` names it."""
        name = self._value.dtype.name
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"

    def tensor_size_in_bytes(self) -> int:
        """Return the size of all elements."""
        return math.prod(self._value.shape) * self._value.dtype.itemsize

    def device_name(self) -> str:
        """Return "cpu", since that is where `data_ptr` points."""
        return "cpu"

    def has_value(self) -> bool:
        """Return True: there are no empty optionals here."""
        return True

    def is_tensor(self) -> bool:
        """Return True: every value is a dense tensor."""
        return True

    def is_sparse_tensor(self) -> bool:
        """Return False: every value is a dense tensor."""
        return False

    def is_tensor_sequence(self) -> bool:
        """Return False: every value is a dense tensor."""
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def _overwrite(self, value: Value) -> None:
        if isinstance(self._value, DeviceArray):  # nobody has its address
            self._value = value if isinstance(value, DeviceArray) else wrapped(value.copy())
        elif self._value.flags.writeable:
            self._value[...] = np.asarray(value)
        else:
            raise InputError(f"{_described(self._value)} is read-only, so it cannot be overwritten")


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. Memory that is bound is read, or written, at each run."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None until a run has made it
        self._given: set[str] = set()  # the outputs whose memory the program chose

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        """Bind an array to an input."""
        self.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(arr_on_cpu))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """Bind memory at an address of the host to an input."""
        self.bind_ortvalue_input(name, _at_address(device_type, element_type, shape, buffer_ptr))

    @raising(RuntimeError)
    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Bind a value to an input."""
        interface = self._session._interface
        if name not in (names := [x.name for x in (*interface.inputs, *interface.defaults)]):
            raise InputError(f"the model has no input {name!r}; its inputs are {names}")
        self._inputs[name] = _own(ortvalue)

    @raising(RuntimeError, ValueError)
    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output, in memory at an address of the host or else in memory of its own."""
        if buffer_ptr is None:
            _is_host(device_type)
            self._outputs[name] = None
            self._given.discard(name)
        elif element_type is None or shape is None:
            raise InputError(f"output {name!r} has a buffer_ptr, so it needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, _at_address(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Ask for an output, which overwrites this value."""
        self._outputs[name] = _own(ortvalue)
        self._given.add(name)

    @raising(RuntimeError)
    def get_outputs(self) -> list[OrtValue]:
        """Return the outputs in the order in which they were bound."""
        if missing := [name for name, value in self._outputs.items() if value is None]:
            raise InputError(f"output {missing[0]!r} has no value yet; call run_with_iobinding first")
        return [value for value in self._outputs.values() if value is not None]

    def copy_outputs_to_cpu(self) -> list[Array]:
        """Return a copy of each output."""
        return [np.array(output._value) for output in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        """Forget the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forget the outputs."""
        self._outputs.clear()
        self._given.clear()

    def synchronize_inputs(self) -> None:
        """Return at once, since a run reads the inputs itself."""

    def synchronize_outputs(self) -> None:
        """Return at once, since a run waits for its outputs."""

    def _kept(self) -> list[str]:
        """Return the outputs that need not go to the host."""
        return [name for name, x in self._outputs.items() if x is None or isinstance(x._value, DeviceArray)]

    def _store(self, results: Mapping[str, Value]) -> None:
        """As in ONNX Runtime, a run overwrites the values of the run before."""
        fitting = {
            name: bound
            for name, bound in self._outputs.items()
            if bound and _described(bound._value) == _described(results[name])
        }
        for name, bound in self._outputs.items():
            if bound and name in self._given and name not in fitting:
                found, expected = _described(results[name]), _described(bound._value)
                raise InputError(f"output {name!r} is {found}, but is bound to {expected}")
        for name, value in results.items():
            if name in fitting:
                fitting[name]._overwrite(value)
            else:
                self._outputs[name] = OrtValue(value)


def _own(value: Any) -> OrtValue:
    """Return our value for one that may be ONNX Runtime's, with the same memory."""
    return value if isinstance(value, OrtValue) else OrtValue(value.numpy())


def _described(value: Value) -> str:
    return f"{value.dtype}{list(value.shape)}"


def _is_host(device_type: str) -> bool:
    if device_type not in _DEVICE_TYPES:
        raise InputError(f"there is no device type {device_type!r}; choose from {', '.join(_DEVICE_TYPES)}")
    return device_type == "cpu"


def _shape(sizes: Sequence[int]) -> tuple[int, ...]:
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise InputError(f"the shape is {sizes}; must be a sequence of sizes")
    return tuple(map(int, sizes))


def _dtype(element_type: Any) -> np.dtype[Any]:
    try:
        if not isinstance(element_type, int):
            dtype: np.dtype[Any] = np.dtype(element_type)
        else:
            from onnx.helper import tensor_dtype_to_np_dtype

            dtype = np.dtype(tensor_dtype_to_np_dtype(element_type))
    except (KeyError, TypeError):
        dtype = np.dtype(object)
    if dtype.kind in "OSU":
        raise InputError(f"the element type is {element_type!r}; must be numpy's or ONNX's for a kind of number")
    return dtype


@raising(RuntimeError)
def _at_address(device_type: str, element_type: Any, sizes: Sequence[int], address: int) -> OrtValue:
    if not _is_host(device_type):
        raise InputError(f"an address on the device {device_type!r} cannot be reached; bind memory of the CPU")
    shape, dtype = _shape(sizes), _dtype(element_type)
    if not (size := math.prod(shape) * dtype.itemsize):
        return OrtValue(np.empty(shape, dtype))
    if not address:
        raise InputError("buffer_ptr is a null pointer")
    return OrtValue(np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), dtype).reshape(shape))
