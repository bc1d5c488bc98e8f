"""Converts the operators that choose their input's scale at run time, as `quantize_dynamic` writes them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, refuse_options
from armnn_cl.importers.onnx.converters.attention import self_attention
from armnn_cl.importers.onnx.converters.integer_products import by_column, by_row, integer_sums
from armnn_cl.importers.onnx.converters.recurrent import by_gate, recurrent
from armnn_cl.importers.onnx.formulas import part
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import Steps, converted, dequantized, in_floats, zero_point
from armnn_cl.ir.graph import require
from armnn_cl.ir.packed import Packed
from armnn_cl.ir.tensor import Tensor
from armnn_cl.layers.geometry import require_rank


def _dynamically_quantized(operator: Operator, values: Tensor, name: str | None = None) -> tuple[Tensor, Steps]:
    source = converted(operator, values, np.float32)
    stored, scale, zero = operator.add_all(layers.DynamicQuantizeLinear(), [source], name=name)
    return stored, Steps(operator.reshaped(scale, ()), operator.reshaped(zero, ()))


def _quantized_input(operator: Operator) -> tuple[Tensor, Steps]:
    return _dynamically_quantized(operator, operator[0], f"{operator.name}/DynamicQuantizeLinear")


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(operator: Operator) -> Results:
    stored, steps = _dynamically_quantized(operator, operator[0])
    return [stored, steps.scale, steps.zero]


def _real_product(operator: Operator, left: Tensor, first: Steps, weights: int, scale: int, zero: int) -> Tensor:
    """Return the float32 product of bytes with the weights, whose scale and zero point are these further inputs."""
    right = operator[weights]
    zeros = by_row(operator, first.zero), by_column(operator, zero_point(operator, zero, right.dtype))
    sums = integer_sums(operator, "MatMul", (left, right), zeros)
    scales = by_column(operator, first.scale), by_column(operator, operator[scale])
    factor = in_floats(operator, layers.Multiplication(), *scales)
    product = in_floats(operator, layers.Multiplication(), sums, factor)
    require(product.shape == sums.shape, f"the scales have the shape {factor.shape}; must broadcast to {sums.shape}")
    return product


def _biased(operator: Operator, product: Tensor, index: int) -> Tensor:
    """Add the bias among the inputs, if there is one."""
    if not operator.has(index):
        return product
    bias, columns = operator[index], product.shape[-1:] or (1,)
    require(bias.size == columns[0], f"bias has the shape {bias.shape}; must be {columns}")
    return in_floats(operator, layers.Addition(), product, operator.reshaped(bias, product.shape[-1:]))


@converts(*microsoft("DynamicQuantizeMatMul"))
def _dynamic_quantize_matmul(operator: Operator) -> Results:
    check_inputs(operator, "A B b_scale b_zero_point bias", eight_bit="B b_zero_point")
    product = _real_product(operator, *_quantized_input(operator), weights=1, scale=2, zero=3)
    return converted(operator, _biased(operator, product, 4), operator[0].dtype)


@converts(*microsoft("MatMulIntegerToFloat"))
def _matmul_integer_to_float(operator: Operator) -> Results:
    names = "A B a_scale b_scale a_zero_point b_zero_point bias"
    check_inputs(operator, names, eight_bit="A B a_zero_point b_zero_point")
    first = Steps(operator[2], zero_point(operator, 4, operator[0].dtype))
    product = _real_product(operator, operator[0], first, weights=1, scale=3, zero=5)
    return converted(operator, _biased(operator, product, 6), operator[2].dtype)


@converts(*microsoft("QAttention"))
def _quantized_attention(
    operator: Operator,
    *,
    num_heads: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> Results:
    """Only the projections are quantized."""
    refuse_options(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    names = "input weight bias input_scale weight_scale mask_index input_zero_point weight_zero_point past"
    check_inputs(operator, names, integers="mask_index", eight_bit="input weight input_zero_point weight_zero_point")
    require_rank("input", operator[0], 3)
    require_rank("weight", operator[1], 2)
    first = Steps(operator[3], zero_point(operator, 6, operator[0].dtype))
    product = _real_product(operator, operator[0], first, weights=1, scale=4, zero=7)
    projected = converted(operator, _biased(operator, product, 2), operator[3].dtype)
    rest = replace(operator, inputs=[operator[index] if operator.has(index) else None for index in (5, 8)])
    options = {"mask": 0, "past": 1, "causal": unidirectional}
    return self_attention(rest, projected, (), num_heads, scale=scale, fill=mask_filter_value, **options)


def _lstm_weights(operator: Operator, index: int, direction: int, stored: Tensor) -> Tensor:
    """Return the floats, by gate, that a direction's bytes of input `index` stand for. Constants stay packed."""
    directions, rows = operator[index].shape[0], stored.shape[0]

    def own(given: Tensor) -> Tensor:
        fits = given.shape in ((directions,), (directions, rows))
        require(fits, f"scales or zero points have the shape {given.shape}; must have one for each direction or row")
        values = part(operator, given, 0, direction, 1)
        column = operator.reshaped(values, (values.size, 1))
        return by_gate(operator, operator.inner(layers.BroadcastTo(shape=(rows, 1)), column))

    stored, steps = by_gate(operator, stored), Steps(own(operator[6 + 2 * index]), own(operator[7 + 2 * index]))
    if any(x.value is None for x in (stored, steps.scale, steps.zero)) or not stored.size:
        return dequantized(operator, stored, steps)
    packed = Packed.of_integers(stored.constant).scaled(steps.scale.constant, steps.zero.constant, (1, 1, 1))
    return Tensor.of(operator[index].name, packed.array)


@converts(*microsoft("DynamicQuantizeLSTM"))
def _dynamic_quantize_lstm(
    operator: Operator,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    input_forget: int = 0,
) -> Results:
    """The input is rounded as in ONNX Runtime. The state is not: its scale there depends on the number of threads."""
    names = "X W R B sequence_lens initial_h initial_c P W_scale W_zero_point R_scale R_zero_point"
    check_inputs(operator, names, integers="sequence_lens", eight_bit="W R W_zero_point R_zero_point")
    require_rank("W", operator[1], 3)
    require_rank("R", operator[2], 3)
    weights = [operator.transposed(operator[index], (0, 2, 1)) for index in (1, 2)]
    stored, steps = _quantized_input(operator)
    inputs = [dequantized(operator, stored, steps), *weights, *operator.inputs[3:8]]
    attributes: dict[str, Any] = {"hidden_size": hidden_size, "direction": direction, "clip": clip}
    attributes |= {"activations": activations, "activation_alpha": activation_alpha, "activation_beta": activation_beta}
    plain = replace(operator, record=replace(operator.record, operator="LSTM"), inputs=inputs)
    return recurrent(plain, partial(_lstm_weights, operator), input_forget=input_forget, **attributes)
