"""The words that support rules are made of: one for each of Arm NN's layer support rules.

Each takes tensors with their roles, and yields a reason, with the values seen, wherever the rule is broken.
"""

from collections.abc import Collection, Iterator

from armnn_cl.ir.tensor import DataType, Tensor

Operand = tuple[str, Tensor]
Reasons = Iterator[str]


def bias_type_for(weights: DataType) -> DataType:
    """Return the type of the bias that goes with weights of this type."""
    return weights if weights in (DataType.Float16, DataType.Float32) else DataType.Signed32


def type_is(operand: Operand, wanted: DataType) -> Reasons:
    """The tensor has this type."""
    role, tensor = operand
    if tensor.data_type != wanted:
        yield f"{role} is {tensor.data_type}; must be {wanted}"


def type_any_of(operand: Operand, allowed: Collection[DataType]) -> Reasons:
    """The tensor has one of these types."""
    role, tensor = operand
    if len(allowed) == 1:
        yield from type_is(operand, *allowed)
    elif tensor.data_type not in allowed:
        yield f"{role} is {tensor.data_type}; must be one of {', '.join(map(str, allowed))}"


def types_are_equal(first: Operand, *others: Operand) -> Reasons:
    """The tensors all have the type of the first."""
    for role, tensor in others:
        if tensor.data_type != first[1].data_type:
            yield f"{role} is {tensor.data_type}; must be {first[1].data_type}, like {first[0]}"


def quantization_parameters_are_equal(first: Operand, second: Operand) -> Reasons:
    """Both tensors have the same scale and zero point."""
    if first[1].quantization != second[1].quantization:
        yield f"{second[0]} has {second[1].quantization}; must have {first[1].quantization}, like {first[0]}"


def type_not_per_axis_quantized(operand: Operand) -> Reasons:
    """The tensor has at most one scale."""
    role, tensor = operand
    if tensor.quantized and tensor.quantization.axis is not None:
        yield f"{role} has {tensor.quantization}; must have one scale"


def bias_and_weights_types_match(bias: Operand, weights: Operand) -> Reasons:
    """The bias has the type that goes with the weights."""
    for reason in type_is(bias, bias_type_for(weights[1].data_type)):
        yield f"{reason}, since {weights[0]} is {weights[1].data_type}"


def bias_and_weights_types_compatible(weights: Operand, bias_types: Collection[DataType]) -> Reasons:
    """The bias that goes with the weights has one of these types."""
    role, tensor = weights
    needed = bias_type_for(tensor.data_type)
    if needed not in bias_types:
        yield f"{role} is {tensor.data_type} and needs a {needed} bias; must need {', '.join(map(str, bias_types))}"


def shapes_are_same_rank(first: Operand, second: Operand) -> Reasons:
    """Both tensors have the same number of dimensions."""
    for reason in tensor_num_dimensions_are_correct(second, len(first[1].shape)):
        yield f"{reason}, like {first[0]}"


def shapes_are_same_total_size(first: Operand, second: Operand) -> Reasons:
    """Both tensors have the same number of elements."""
    if first[1].size != second[1].size:
        yield f"{second[0]} has {second[1].size} elements; must have {first[1].size}, like {first[0]}"


def shapes_are_broadcast_compatible(first: Operand, second: Operand, result: Operand) -> Reasons:
    """Both inputs broadcast to the shape of the result."""
    shape = result[1].shape
    for role, tensor in (first, second):
        sizes = zip(reversed(tensor.shape), reversed(shape), strict=False)
        if len(tensor.shape) > len(shape) or any(size not in (1, wanted) for size, wanted in sizes):
            yield f"{role} has the shape {tensor.shape}; must broadcast to {shape}, the shape of {result[0]}"


def tensor_num_dimensions_are_correct(operand: Operand, rank: int) -> Reasons:
    """The tensor has this many dimensions."""
    role, tensor = operand
    if len(tensor.shape) != rank:
        yield f"{role} has rank {len(tensor.shape)}; must have rank {rank}"


def is_constant(operand: Operand) -> Reasons:
    """The tensor's value is known when the model is loaded."""
    role, tensor = operand
    if tensor.value is None:
        yield f"{role} is computed at run time; must be a constant"
