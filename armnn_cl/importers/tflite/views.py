"""What the converters of the operators that only move elements share."""

from dataclasses import replace

from armnn_cl import layers
from armnn_cl.importers.tflite.operator import Operator, Results
from armnn_cl.ir.graph import Layer, infer, require
from armnn_cl.ir.tensor import Shape, Tensor
from armnn_cl.passes.folding import add_or_fold


def single_size(operator: Operator, index: int, role: str, guess: int = 1) -> int:
    """Return the one size that an input holds, which may be open."""
    values = operator.sizes(index, role, guess)
    require(len(values) == 1, f"its {role} is {values}; must be one number")
    return values[0]


def single_axis(operator: Operator, index: int) -> int:
    """Return the one axis that an input holds."""
    return int(single_size(operator, index, "axis", 0))


def move(operator: Operator, layer: Layer, *inputs: Tensor) -> Results:
    """Like `operator.add`. LiteRT moves stored values as they are, even into a tensor of another scale."""
    pairs = list(zip(infer(layer, inputs, operator.name), operator.declared, strict=False))
    if all(info.quantization == declared.info.quantization for info, declared in pairs):
        return operator.add(layer, *inputs)
    parts = operator.add_inner(layer, *inputs)
    require(len(parts) == len(operator.declared), f"it has {len(operator.declared)} outputs; must have {len(parts)}")
    return [relabelled(operator, part, part.shape, number) for number, part in enumerate(parts)]


def relabelled(operator: Operator, source: Tensor, shape: Shape, number: int) -> Tensor:
    """One of the operator's outputs, as a view of stored values."""
    declared = operator.declared[number]
    info, name = replace(declared.info, shape=shape), declared.name or operator.name
    return add_or_fold(operator.network, layers.Reshape(shape=shape), [source], [info], name)[0]
