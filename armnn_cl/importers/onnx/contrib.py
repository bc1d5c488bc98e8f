"""Helps the converters of ONNX Runtime's own operators, whose nodes no definition of the standard has checked."""

from collections.abc import Sequence

from armnn_cl.importers.onnx.operator import Operator
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor


def microsoft(*operators: str) -> list[str]:
    """Return the full names of operators in ONNX Runtime's domain."""
    return [f"com.microsoft.{name}" for name in operators]


def check_inputs(operator: Operator, names: str, integers: str = "", refused: str = "", eight_bit: str = "") -> None:
    """Hold a node's inputs against their `names`. All are floats, `integers` or `eight_bit`; none may be `refused`."""
    known = names.split()
    for index, tensor in enumerate(operator.inputs):
        if tensor is None:
            continue
        if index >= len(known):
            raise NotUnderstoodError(f"it has the unknown input {index}")
        name = known[index]
        if name in refused.split():
            raise NotUnderstoodError(f"it has the input {name}")
        require(not isinstance(tensor, TensorSequence), f"{name} is a sequence; must be a tensor")
        if name in integers.split():
            require(tensor.dtype.name in ("int32", "int64"), f"{name} is {tensor.dtype}; must be int32 or int64")
        elif name in eight_bit.split():
            require(tensor.dtype.name in ("int8", "uint8"), f"{name} is {tensor.dtype}; must be int8 or uint8")
        else:
            require("float" in tensor.dtype.name, f"{name} is {tensor.dtype}; must be floats")


def require_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Return a tensor, which must have this shape."""
    require(tensor.shape == tuple(shape), f"{name} has the shape {tensor.shape}; must be {tuple(shape)}")
    return tensor


def refuse_options(**options: int) -> None:
    """Refuse an operator that turns on any of these attributes."""
    for name, value in options.items():
        if value:
            raise NotUnderstoodError(f"it has {name}")
