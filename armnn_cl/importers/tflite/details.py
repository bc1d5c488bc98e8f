"""A file's tensors as LiteRT describes them, with the fields that no converter needs and `schema`'s records drop."""

from typing import Any

import numpy as np
import tflite

from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.schema import DAMAGE, INDEX_VECTORS, each, numbers_of
from armnn_cl.ir.tensor import Shape

# By TensorType's numbers. Integers of 4 bits show as bytes, strings as bytes_, and resources and variants as objects.
_TYPES = "f4 f2 i4 u1 i8 S ? i2 c8 i1 f8 c16 u8 O O u4 u2 i1 bfloat16 i1 u1"


class TensorDetails:
    """The tensors of one subgraph, in a file that `read_file` has accepted."""

    def __init__(self, contents: bytes, subgraph: int) -> None:
        self._graph = tflite.Model.GetRootAs(contents).Subgraphs(subgraph)

    def of(self, index: int, name: str, shape: Shape) -> dict[str, Any]:
        """An entry of `get_tensor_details`, for a tensor that now has this shape."""
        try:
            return self._read(index, name, shape)
        except DAMAGE as error:  # in a field that `read_file` skips
            raise ModelError(f"the model is damaged: the details of tensor {name!r} cannot be read") from error

    def _read(self, index: int, name: str, shape: Shape) -> dict[str, Any]:
        tensor, types = self._graph.Tensors(index), _TYPES.split()
        quantization, kind = tensor.Quantization(), tensor.Type()
        scales = np.array(numbers_of(quantization, "Scale") if quantization else [], np.float32)
        zero_points = np.resize(numbers_of(quantization, "ZeroPoint") if quantization else [], len(scales)).astype(
            np.int32
        )
        return {
            "name": name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(numbers_of(tensor, "ShapeSignature") or shape, np.int32),
            "dtype": np.dtype(types[kind] if kind < len(types) else "V").type,
            "quantization": (float(scales[0]), int(zero_points[0])) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points,
                "quantized_dimension": quantization.QuantizedDimension() if len(scales) else 0,
                "block_size": 0,
            },
            "sparsity_parameters": _sparsity(tensor.Sparsity()),
        }


def _sparsity(sparsity: Any) -> dict[str, Any]:
    if sparsity is None:
        return {}
    blocks = numbers_of(sparsity, "BlockMap")
    return {
        "traversal_order": np.array(numbers_of(sparsity, "TraversalOrder"), np.int32),
        **({"block_map": np.array(blocks, np.int32)} if blocks else {}),
        "dim_metadata": [_level(level) for level in each(sparsity, "DimMetadata")],
    }


def _level(level: Any) -> dict[str, Any]:
    def vector(name: str) -> Any:
        table, parsed = getattr(level, name)(), getattr(tflite, INDEX_VECTORS[getattr(level, f"{name}Type")()])()
        parsed.Init(table.Bytes, table.Pos)
        return np.array(numbers_of(parsed, "Values"), np.int32)

    if level.Format() == tflite.DimensionType.DENSE:
        return {"format": 0, "dense_size": level.DenseSize()}
    return {"format": 1, "array_segments": vector("ArraySegments"), "array_indices": vector("ArrayIndices")}
