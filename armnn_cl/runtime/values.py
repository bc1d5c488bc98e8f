"""Values that stay on the device between runs, stages and executors."""

from typing import Any, Protocol

import numpy as np

from armnn_cl.ir.tensor import Array, Shape


class Resident(Protocol):
    """Memory on a device that nothing writes any more, and that is freed when it is dropped."""

    def download(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Return a new array with its contents."""


class DeviceArray:
    """An output that `run(feed, keep=...)` left on the device. Its value never changes.

    Any executor takes it as an input, and `np.asarray` downloads it. Without a device it wraps an array on the host.
    """

    __slots__ = ("__weakref__", "_contents", "_dtype", "_shape")

    def __init__(self, contents: Resident | Array, shape: Shape, dtype: np.dtype[Any]) -> None:
        self._contents, self._shape, self._dtype = contents, shape, dtype

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy type of the elements."""
        return self._dtype

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray cannot become an array without a copy")
        array = on_host(self)
        return np.array(array, dtype) if array is self._contents else np.asarray(array, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels to another process as an array on the host."""
        return DeviceArray, (on_host(self), self._shape, self._dtype)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype})"


Value = Array | DeviceArray


def contents_of(value: Value) -> Resident | Array:
    """Return the memory behind a value, wherever that is."""
    return value._contents if isinstance(value, DeviceArray) else value


def on_host(value: Value) -> Array:
    """Return a value as an array, which the caller must not change."""
    contents = contents_of(value)
    return contents if isinstance(contents, np.ndarray) else contents.download(value.shape, value.dtype)


def held(value: Value) -> DeviceArray:
    """Return a value that nothing can change any more."""
    return value if isinstance(value, DeviceArray) else wrapped(np.array(value))


def wrapped(array: Array) -> DeviceArray:
    """Return a `DeviceArray` around an array that nobody else holds."""
    array.flags.writeable = False
    return DeviceArray(array, array.shape, array.dtype)
