"""Data types, quantization and the description of a tensor."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from armnn_cl.errors import ModelError
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import as_size

Array = np.ndarray[Any, np.dtype[Any]]  # signatures are checked at run time, and numpy 2.5 makes NDArray opaque
Shape = tuple[int, ...]


class DataType(enum.Enum):
    """Element types, under Arm NN's names. The Q types stand for real numbers through a `Quantization`."""

    Float16 = enum.auto()
    BFloat16 = enum.auto()
    Float32 = enum.auto()
    Float64 = enum.auto()
    QAsymmU8 = enum.auto()
    QAsymmS8 = enum.auto()
    QSymmS8 = enum.auto()
    QSymmS16 = enum.auto()
    Signed8 = enum.auto()
    Signed16 = enum.auto()
    Signed32 = enum.auto()
    Signed64 = enum.auto()
    Unsigned8 = enum.auto()
    Unsigned16 = enum.auto()
    Unsigned32 = enum.auto()
    Unsigned64 = enum.auto()
    Boolean = enum.auto()
    Complex64 = enum.auto()
    Float8E4M3FN = enum.auto()
    Float8E4M3FNUZ = enum.auto()
    Float8E5M2 = enum.auto()
    Float8E5M2FNUZ = enum.auto()

    def __str__(self) -> str:
        return self.name


_PLAIN: dict[DataType, np.dtype[Any]] = {
    DataType.Float16: np.dtype(np.float16),
    DataType.BFloat16: np.dtype(ml_dtypes.bfloat16),
    DataType.Complex64: np.dtype(np.complex64),
    DataType.Float32: np.dtype(np.float32),
    DataType.Float64: np.dtype(np.float64),
    DataType.Signed8: np.dtype(np.int8),
    DataType.Signed16: np.dtype(np.int16),
    DataType.Signed32: np.dtype(np.int32),
    DataType.Signed64: np.dtype(np.int64),
    DataType.Unsigned8: np.dtype(np.uint8),
    DataType.Unsigned16: np.dtype(np.uint16),
    DataType.Unsigned32: np.dtype(np.uint32),
    DataType.Unsigned64: np.dtype(np.uint64),
    DataType.Boolean: np.dtype(np.bool_),
    DataType.Float8E4M3FN: np.dtype(ml_dtypes.float8_e4m3fn),
    DataType.Float8E4M3FNUZ: np.dtype(ml_dtypes.float8_e4m3fnuz),
    DataType.Float8E5M2: np.dtype(ml_dtypes.float8_e5m2),
    DataType.Float8E5M2FNUZ: np.dtype(ml_dtypes.float8_e5m2fnuz),
}
_QUANTIZED: dict[DataType, np.dtype[Any]] = {
    DataType.QAsymmU8: np.dtype(np.uint8),
    DataType.QAsymmS8: np.dtype(np.int8),
    DataType.QSymmS8: np.dtype(np.int8),
    DataType.QSymmS16: np.dtype(np.int16),
}
_DTYPES = _PLAIN | _QUANTIZED


@dataclass(frozen=True, init=False, repr=False)
class Quantization:
    """real = scale * (stored - zero_point), with one scale for the tensor or one for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> None:
        scales, zero_points = np.asarray(scale, np.float32).ravel(), np.asarray(zero_point, np.int64).ravel()
        if not (scales.size and np.all(np.isfinite(scales) & (scales > 0))):
            raise ModelError(f"quantization scales must be positive and finite, not {scales}")
        if zero_points.size not in (1, scales.size):
            raise ModelError(f"quantization has {scales.size} scales but {zero_points.size} zero points")
        if scales.size > 1 and axis is None:
            raise ModelError(f"quantization has {scales.size} scales but no axis")
        object.__setattr__(self, "scales", tuple(scales.tolist()))
        object.__setattr__(self, "zero_points", tuple(np.broadcast_to(zero_points, scales.shape).tolist()))
        object.__setattr__(self, "axis", axis if scales.size > 1 else None)

    @property
    def scale(self) -> float:
        """Return the scale of a tensor that has only one."""
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """Return the zero point of a tensor that has only one."""
        return self.zero_points[0]

    def __repr__(self) -> str:
        if self.axis is None:
            return f"Quantization(scale={self.scale:.9g}, zero_point={self.zero_point})"
        return f"Quantization({len(self.scales)} scales, axis={self.axis})"


_STEPS_OF_ONE = Quantization(1.0)


@dataclass(frozen=True, init=False)
class TensorInfo:
    """A tensor's shape (None where a size is open), data type, quantization, and an ONNX file's names for its sizes."""

    shape: tuple[int | None, ...]
    data_type: DataType
    quantization: Quantization | None
    dimension_names: tuple[str | None, ...] = field(compare=False, repr=False)

    def __init__(
        self,
        shape: Iterable[int | None],
        data_type: DataType,
        quantization: Quantization | None = None,
        dimension_names: Iterable[str | None] = (),
    ) -> None:
        object.__setattr__(self, "dimension_names", tuple(dimension_names))
        object.__setattr__(self, "shape", tuple(None if size is None else as_size(size) for size in shape))
        object.__setattr__(self, "data_type", data_type)
        object.__setattr__(self, "quantization", quantization)
        if any(size is not None and size < 0 for size in self.shape):
            raise ModelError(f"the shape {self.shape} has a negative size")
        if data_type not in _QUANTIZED:
            return
        if quantization is None:
            raise ModelError(f"a {data_type} tensor needs a quantization")
        limits, axis, count = np.iinfo(self.dtype), quantization.axis, len(quantization.scales)
        if not limits.min <= min(quantization.zero_points) <= max(quantization.zero_points) <= limits.max:
            raise ModelError(f"the zero point {max(quantization.zero_points, key=abs)} does not fit {data_type}")
        if axis is not None and not (0 <= axis < len(self.shape) and self.shape[axis] == count):
            raise ModelError(f"{count} scales do not fit axis {axis} of the shape {self.shape}")

    @property
    def dtype(self) -> np.dtype[Any]:
        """Return the numpy type that stores the elements."""
        return _DTYPES[self.data_type]

    def __str__(self) -> str:
        return f"{self.data_type}[{', '.join('?' if size is None else str(size) for size in self.shape)}]"


def describe(shape: Iterable[int | None], dtype: np.dtype[Any], quantization: Quantization | None = None) -> TensorInfo:
    """Return the description of an array that is stored as `dtype`."""
    if quantization is not None and quantization.axis is not None and dtype == np.int8:
        return TensorInfo(shape, DataType.QSymmS8, quantization)
    for data_type, stored in _QUANTIZED.items() if quantization is not None else ():
        if stored == dtype:
            return TensorInfo(shape, data_type, quantization)
    for data_type, stored in _PLAIN.items():
        if stored == dtype:
            return TensorInfo(shape, data_type)
    raise ModelError(f"no data type holds numpy's {dtype}")


def normal_booleans(array: Array) -> Array:
    """Return the array with 1 for true, on which numpy and the kernels rely. A file may hold any byte."""
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == np.bool_ else array


class Tensor:
    """A value in a network: an input, a constant or a node's result. Each of its sizes is an int or a `Size`."""

    numbers: tuple[Any, ...] | None = None  # the elements of a small tensor that follows from open sizes
    unpacked: "Tensor | None" = None  # of a constant whose value is `Packed`, once a layer has needed it as an array

    def __init__(
        self, name: str, info: TensorInfo, value: Array | None = None, origin: TensorInfo | None = None
    ) -> None:
        self.name = name
        self.info = info
        self.value = value
        self.origin = origin  # of a folded constant: the quantized one that it was computed from, if any
        self.shape: Shape = tuple(size for size in info.shape if size is not None)
        if len(self.shape) != len(info.shape):
            raise ModelError(f"{name!r} needs fixed sizes, not {info.shape}")
        self.data_type = info.data_type
        self.dtype = info.dtype
        self.size = math.prod(self.shape)
        self.nbytes = self.stored_bytes(self.dtype.itemsize)
        self.quantized = info.data_type in _QUANTIZED

    @classmethod
    def of(cls, name: str, value: Array) -> "Tensor":
        """Return a constant of plain numbers."""
        return cls(name, describe(value.shape, value.dtype), value)

    def stored_bytes(self, itemsize: int) -> int:
        """Return its size with so many bytes for each element, unless it is packed."""
        return packed.stored_bytes if (packed := as_packed(self.value)) else self.size * itemsize

    @property
    def quantization(self) -> Quantization:
        """Return the quantization, in which plain numbers count as steps of one."""
        return self.info.quantization or _STEPS_OF_ONE

    @property
    def constant(self) -> Array:
        """Return the value of a tensor that is known to be a constant. A packed one is unpacked each time."""
        assert self.value is not None, f"{self.name!r} is not a constant"
        return np.asarray(self.value) if as_packed(self.value) else self.value

    def resized(self, shape: Iterable[int]) -> TensorInfo:
        """Return the description of a tensor that holds the same kind of numbers in another shape."""
        return TensorInfo(shape, self.data_type, self.info.quantization)

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, {self.info})"
