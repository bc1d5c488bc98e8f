"""The operators whose weights are codes of a few bits, with a scale for each block. The weights stay packed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.packed import Packed, as_packed, pack, unpack
from armnn_cl.ir.sizes import ceiling
from armnn_cl.ir.tensor import Array, Quantization, Shape, Tensor, describe
from armnn_cl.layers.geometry import checked_axis

_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)  # the top bit is the sign
_NF4 = (
    -1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
)  # fmt: skip
_BNB_LEVELS = {0: (*_FP4, *(-level for level in _FP4)), 1: _NF4}
_FLOATS = ("float32", "float16", "bfloat16")


def dequantized_constant(operator: Operator, axis: int, block: int, dtype: np.dtype[np.generic]) -> Tensor | None:
    """Return the result of a DequantizeLinear of constant weights, if they can stay packed.

    Its `origin` lets a rewrite make an integer layer of the one that reads it.
    """
    stored, scales, *zeros = operator.present
    constant = all(tensor.value is not None and tensor.size for tensor in operator.present)
    if not constant or len(stored.shape) < 2 or stored.dtype not in (np.int8, np.uint8):
        return None
    if any(x.dtype != stored.dtype or x.shape != scales.shape for x in zeros) or scales.dtype.name not in _FLOATS:
        return None
    sides = list(stored.shape)
    if scales.size > 1:
        axis = checked_axis(axis, stored)
        sides = [1] * len(sides) if block > 0 else sides
        sides[axis] = block if block > 0 else 1
        needed = _block_counts(stored.shape, sides) if block > 0 else (stored.shape[axis],)
        require(scales.shape == needed, f"scales or zero points have the shape {scales.shape}; must be {needed}")
    counts = _block_counts(stored.shape, sides)
    offsets = zeros[0].constant.reshape(counts) if zeros else np.zeros((), stored.dtype)
    values = _integers(stored).scaled(scales.constant.reshape(counts), offsets, sides, dtype)
    result = _constant(stored, values)
    if block <= 0 and scales.dtype == dtype == np.float32 and np.all(np.isfinite(values.scales) & (values.scales > 0)):
        result.origin = describe(stored.shape, stored.dtype, Quantization(values.scales, offsets, axis))
    return result


@converts("com.microsoft.MatMulNBits")
def _matmul_n_bits(
    operator: Operator,
    *,
    K: int = 0,  # noqa: N803
    N: int = 0,  # noqa: N803
    accuracy_level: int = 0,  # it allows coarser inputs, and asks for none
    bits: int = 4,
    block_size: int = 0,
    weight_prepacked: int = 0,
) -> Results:
    if weight_prepacked:
        raise NotUnderstoodError(f"it has weight_prepacked = {weight_prepacked}, a layout for CUDA")
    _require_product(operator, K, N, block_size)
    _require_bits(bits)
    if not operator[1].size:
        raise NotUnderstoodError("its B is empty")
    counts = N, ceiling(K, block_size)
    codes = _operand(operator, 1, "B", (N, counts[1] * block_size * bits // 8), ["uint8"])
    scales = _operand(operator, 2, "scales", counts, [operator[0].dtype.name])
    zeros = np.array(1 << bits - 1, np.uint8)
    if operator.has(3) and operator[3].dtype == np.uint8:
        packed_zeros = _operand(operator, 3, "zero_points", (N, ceiling(counts[1] * bits, 8)), ["uint8"])
        zeros = unpack(packed_zeros, bits, counts[1])
    elif operator.has(3):
        zeros = _operand(operator, 3, "zero_points", counts, [operator[0].dtype.name])
    source, codes = operator[0], codes[:, : ceiling(K * bits, 8)]
    if operator.has(4) and (order := _order_of_groups(operator, K, block_size)) is not None:
        source = operator.inner(layers.Gather(axis=-1), source, operator.constant(order, np.int32))
        codes = pack(unpack(codes, bits, K)[:, order], bits)
    weights = Packed.of_rows(codes, (N, K), bits, signed=False).scaled(scales, zeros, (1, block_size), source.dtype)
    bias = [operator[5]] if operator.has(5) else []
    for tensor in bias:
        require((tensor.shape, tensor.dtype) == ((N,), source.dtype), f"bias is {tensor.info}; must be {N} like A's")
    return _product(operator, source, weights, bias)


def _order_of_groups(operator: Operator, depth: int, block: int) -> Array | None:
    """Return the order of the inputs in which `g_idx` makes each group a block, unless they have it already."""
    groups, wanted = _operand(operator, 4, "g_idx", (operator[4].size,), ["int32"])[:depth], np.arange(depth) // block
    require(len(groups) == depth, f"g_idx has {len(groups)} elements; must have {depth}")
    order = np.argsort(groups, kind="stable")
    if not np.array_equal(groups[order], wanted):
        raise NotUnderstoodError(f"its g_idx does not put {block} inputs into each group")
    return None if np.array_equal(groups, wanted) else order


@converts("com.microsoft.MatMulBnb4")
def _matmul_bnb4(
    operator: Operator,
    *,
    K: int = 0,  # noqa: N803
    N: int = 0,  # noqa: N803
    block_size: int = 0,
    quant_type: int = -1,
    training_mode: int = 0,  # it changes no result
    transB: int = 1,  # noqa: N803
) -> Results:
    if not transB:
        raise NotUnderstoodError("it has transB = 0, which ONNX Runtime computes otherwise than it documents")
    _require_product(operator, K, N, block_size)
    require(quant_type in _BNB_LEVELS, f"quant_type is {quant_type}; must be 0 for FP4 or 1 for NF4")
    codes = _operand(operator, 1, "B", (ceiling(N * K, 2),), ["uint8"])
    scales = _operand(operator, 2, "absmax", (ceiling(N * K, block_size),), [operator[0].dtype.name])
    # The first of two codes has the high bits, and a block may go on in the next row.
    integers = Packed.of_bytes(codes << 4 | codes >> 4, (N, K), 4, signed=False)
    side = math.gcd(K, block_size)
    scales = scales[np.arange(0, N * K, side) // block_size] if side < block_size else scales
    weights = integers.scaled(scales.reshape(N, -1), np.zeros((), np.uint8), (1, side), operator[0].dtype)
    return _product(operator, operator[0], replace(weights, levels=_BNB_LEVELS[quant_type]), [])


@converts("com.microsoft.GatherBlockQuantized")
def _gather_block_quantized(
    operator: Operator, *, bits: int = 4, block_size: int = 128, gather_axis: int = 0, quantize_axis: int = 1
) -> Results:
    data, indices, scales = operator[0], operator[1], operator[2]
    _require_block(block_size)
    _require_bits(bits)
    require(indices.dtype in (np.int32, np.int64), f"indices is {indices.dtype}; must be int32 or int64")
    require(data.shape and data.size, f"data has the shape {data.shape}; must have rank 1 or more, and elements")
    if data.value is None:
        raise NotUnderstoodError("its data is computed at run time")
    integers, zeros = as_packed(data.value), np.zeros((), data.dtype)
    in_bytes = integers is None  # then the last axis holds several codes in each element
    if integers is None:
        require(data.dtype == np.uint8, f"data is {data.dtype}; must be int4, uint4 or uint8")
        integers = Packed.of_bytes(data.constant, (*data.shape[:-1], data.shape[-1] * 8 // bits), bits, signed=False)
        zeros = np.array(1 << bits - 1, np.uint8)
    sides = [1] * len(data.shape)
    sides[checked_axis(quantize_axis, data)] = block_size
    counts = _block_counts(integers.shape, sides)
    require(scales.shape == counts, f"scales has the shape {scales.shape}; must have {counts}")
    if operator.has(3):
        shape = (*counts[:-1], ceiling(counts[-1] * bits, 8)) if in_bytes else counts
        zeros = _operand(operator, 3, "zero_points", shape, [data.dtype.name])
        zeros = unpack(zeros, bits, counts[-1]) if in_bytes else zeros
    factors = _operand(operator, 2, "scales", counts, _FLOATS)
    table = _constant(data, integers.scaled(factors, zeros, sides, scales.dtype))
    return operator.add(layers.Gather(axis=checked_axis(gather_axis, data), bounds="Padded"), table, indices)


def _product(operator: Operator, source: Tensor, weights: Packed, bias: Sequence[Tensor]) -> Tensor:
    layer, constant = layers.FullyConnected(keep_dimensions=True), _constant(operator[1], weights)
    if all(tensor.value is not None for tensor in bias):
        return operator.add(layer, source, constant, *bias)
    return operator.inner(layers.Addition(), operator.add(layer, source, constant), *bias)


def _constant(stored: Tensor, values: Packed) -> Tensor:
    return Tensor.of(stored.name, values.array)


def _integers(stored: Tensor) -> Packed:
    return as_packed(stored.value) or Packed.of_integers(stored.constant)


def _block_counts(shape: Shape, sides: Sequence[int]) -> Shape:
    return tuple(map(ceiling, shape, sides))


def _operand(operator: Operator, index: int, role: str, shape: Shape, types: Sequence[str]) -> Array:
    """Return a constant input in this shape. Files often hold it flat."""
    tensor = operator[index]
    require(tensor.dtype.name in types, f"{role} is {tensor.dtype}; must be {' or '.join(types)}")
    if tensor.value is None:
        raise NotUnderstoodError(f"its {role} is computed at run time")
    require(tensor.size == math.prod(shape), f"{role} has the shape {tensor.shape}; must have {shape}")
    return tensor.constant.reshape(shape)


def _require_product(operator: Operator, depth: int, columns: int, block: int) -> None:
    source = operator[0]
    require(min(depth, columns) > 0, f"K is {depth} and N is {columns}; both must be positive")
    require(source.dtype.name in _FLOATS, f"A is {source.dtype}; must be one of {', '.join(_FLOATS)}")
    require(source.shape[-1:] == (depth,), f"A has the shape {source.shape}; must have rows of {depth}")
    _require_block(block)


def _require_block(block: int) -> None:
    require(block >= 16 and block.bit_count() == 1, f"block_size is {block}; must be a power of two, 16 or more")


def _require_bits(bits: int) -> None:
    if bits not in (2, 4, 8):
        raise NotUnderstoodError(f"it has bits = {bits}; must have 2, 4 or 8")
