"""The tensors that an ONNX file holds, or points to, as arrays."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from armnn_cl.errors import ModelError
from armnn_cl.importers.onnx.skeleton import IN_MODEL
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import Budget, check_shape
from armnn_cl.ir.tensor import Array, normal_booleans
from armnn_cl.model_file import FileContents, ModelFile

_ELEMENT_TYPES = frozenset(helper.get_all_tensor_dtypes())


def numpy_type(element_type: int) -> np.dtype[Any]:
    """The numpy type for one of TensorProto's data types."""
    require(element_type in _ELEMENT_TYPES, f"there is no data type {element_type}")
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


class Arrays:
    """Reads one model's tensors. External data must lie beside its `file`."""

    def __init__(self, file: ModelFile | None = None) -> None:
        self._file = file
        self._budget = Budget()
        self._left: dict[FileContents, int] = {}  # of each external file's bytes, those that no tensor has read yet
        self.stored_bytes = 0

    def read(self, tensor: onnx.TensorProto) -> Array:
        """A dense tensor."""
        _check_sizes(tensor.dims, tensor.name)
        numpy_type(tensor.data_type)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=self._external(tensor))
        if tensor.data_type == onnx.TensorProto.STRING:  # no layer reads text, and numpy would pad each to the longest
            return np.empty(0, object)
        array = normal_booleans(np.asarray(numpy_helper.to_array(tensor)))
        self.stored_bytes += array.nbytes
        return array

    def read_sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        """A sparse tensor, with its zeros."""
        name, shape = tensor.values.name, tuple(tensor.dims)
        _check_sizes(shape, name)
        values, indices = self.read(tensor.values), self.read(tensor.indices)
        self._budget.allow_for(values.nbytes)
        self._budget.reserve(math.prod(shape), name)
        ends = np.array(shape if indices.ndim == 2 else math.prod(shape))
        fits = values.ndim == 1 and indices.dtype.kind == "i" and indices.shape == (values.size, *ends.shape)
        require(fits and np.all((indices >= 0) & (indices < ends)), f"the sparse indices of {name!r} do not fit it")
        dense = np.zeros(shape, values.dtype)
        dense.flat[np.ravel_multi_index(tuple(indices.T), shape) if indices.ndim == 2 else indices] = values
        return dense

    def _external(self, tensor: onnx.TensorProto) -> bytes:
        place = {entry.key: entry.value for entry in tensor.external_data}
        about = f"the data of {tensor.name!r} lies in {place.get('location', '')!r}"
        if self._file is None:
            raise ModelError(f"{about}, where nothing can be read")
        if IN_MODEL in place:
            about, file = f"the data of {tensor.name!r} lies in the model", self._file.contents
        else:
            file = self._file.external_data(place.get("location", ""), about)
        start, whole = int(place.get("offset", 0)), file.size
        needed = math.prod(tensor.dims) * numpy_type(tensor.data_type).itemsize
        size = int(place.get("length", min(whole - start, needed)))
        require(0 <= start <= start + size <= whole, f"{about}, which is too short")
        require(size <= needed, f"{about}, with {size} bytes; its shape needs {needed}")
        # Tied weights may read the same bytes twice, but a small file must not become a vast model.
        left = self._left.get(file, 2 * whole) - size
        self._budget.reserve(-left, tensor.name)
        self._left[file] = max(left, 0)
        return file.read(start, size)


def _check_sizes(sizes: Any, name: str) -> None:
    check_shape(sizes, name)
    require(min(sizes, default=0) >= 0, f"{name!r} has the shape {tuple(sizes)}; no size may be negative")
