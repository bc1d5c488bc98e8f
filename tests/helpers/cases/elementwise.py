"""Elementwise operators."""

import numpy as np

from tests.helpers.cases.drawing import BOOL, F32, I8, I16, I32, I64, U8, USUAL, case

F16, U16, U32 = map(np.dtype, ("float16", "uint16", "uint32"))
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def broadcast_shapes(draw, most=5):
    """Two shapes, either of which may be broadcast along any axes or have a lower rank."""
    whole = draw.shape(draw.size(1, most))
    shapes = [tuple(draw.pick(size, size, 1) for size in whole) for _ in range(2)]
    shapes[1] = shapes[1][draw.pick(0, 0, draw.size(0, len(whole))) :]
    return shapes[:: draw.pick(1, -1)]


def pair(draw, dtype, most=4):
    """An input, and another, a constant or the same again, in either order."""
    first, second = broadcast_shapes(draw, most)
    source = draw.source(first, dtype)
    if dtype == I64:  # LiteRT warns of a constant that the writer has not aligned to 8 bytes
        return [source, draw.source(second, dtype)]
    constant = draw.constant(draw.values(second, dtype), dtype, draw.quantization(dtype))
    return [source, draw.pick(draw.source(second, dtype), constant, constant, source)][:: draw.pick(1, -1)]


def sweep(draw, dtype, positive=False):
    """An input with every 8-bit value, or many of another type."""
    quantized = draw.quantization(dtype)
    values = np.arange(256).astype(dtype) if dtype in (I8, U8) else draw.values(4000 if dtype == I16 else 75, dtype)
    if positive:
        values = np.maximum(values, quantized[1]) if quantized else np.abs(values) + 0.1
    return draw.source(values.shape, dtype, quantized, values)


def apply(draw, names, inputs, dtype):
    return [draw.operator(name, inputs, [draw.result(dtype)]) for name in names]


@case(*USUAL, weight=3)
@case(I32, I64)
@case(I16, gpu=False)
def binary(draw, dtype):
    name, operands = draw.pick("Add", "Sub", "Mul"), pair(draw, dtype, most=5)
    options = {"fusedActivationFunction": draw.activation()}
    return draw.operator(name.upper(), operands, [draw.result(dtype)], name, **options)


@case(I16, gpu=False)
def sum_with_binary_scales(draw, dtype):
    name, scale = draw.pick("Add", "Sub"), 2.0 ** -draw.size(10, 15)
    operands = [draw.source((3, 50), dtype, (part, 0)) for part in (scale, scale / draw.pick(1, 2, 8))]
    result, options = draw.result(dtype, (scale, 0)), {"potScaleInt16": draw.pick(True, True, False)}
    return draw.operator(name.upper(), operands[:: draw.pick(1, -1)], [result], name, **options)


def dividend_and_divisor(draw, dtype):
    """LiteRT refuses a divisor of zero."""
    (first, second), quantized = broadcast_shapes(draw, 4), draw.quantization(dtype)
    values = draw.values(second, dtype)
    values[(values == 0) | (values == (quantized[1] if quantized else 0))] = 3 if quantized and quantized[1] != 3 else 5
    return [draw.source(first, dtype), draw.source(second, dtype, quantized, values)]


@case(F32, I32)
def divide(draw, dtype):
    operands, options = dividend_and_divisor(draw, dtype), {"fusedActivationFunction": draw.activation()}
    return draw.operator("DIV", operands, [draw.result(dtype)], "Div", **options)


@case(I8, U8)
@case(I16, gpu=False)
def divide_quantized(draw, dtype):
    # LiteRT shifts a quotient of less than half a step by more than 31 bits, which is undefined.
    shape, quantized = draw.shape(3), draw.quantization(dtype)
    limits, zero_point = np.iinfo(dtype), quantized[1]
    dividend, divisor = (draw.values(part, dtype) for part in (shape, draw.pick(shape, shape[-1:])))
    far = limits.max if zero_point < limits.min + 128 or dtype == I16 else limits.min
    dividend[np.abs(dividend.astype(I32) - zero_point) < (limits.max - limits.min) // 16] = far
    divisor[divisor == zero_point] = far
    operands = [draw.source(values.shape, dtype, quantized, values) for values in (dividend, divisor)]
    return draw.operator("DIV", operands, [draw.result(dtype)], "Div", fusedActivationFunction=draw.activation())


@case(F32, I32, I8, I16, half=False)
def floor_division(draw, dtype):
    return apply(draw, ["FLOOR_DIV", "FLOOR_MOD"], dividend_and_divisor(draw, dtype), dtype)


@case(*USUAL, I32, I64)
@case(I16, gpu=False)
def extremes(draw, dtype):
    return apply(draw, ["MAXIMUM", "MINIMUM"], pair(draw, dtype), dtype)


@case(F32, I8, I32)
def squared_difference(draw, dtype):
    result = draw.result(dtype, draw.quantization(dtype, draw.rng.uniform(0.05, 0.3)))
    return draw.operator("SQUARED_DIFFERENCE", pair(draw, dtype), [result])


@case(F32, I32)
def power(draw, dtype):
    first, second = broadcast_shapes(draw, 4)
    base = draw.source(first, dtype, values=draw.rng.uniform(-4, 4, first))
    return apply(draw, ["POW"], [base, draw.source(second, dtype, values=draw.rng.integers(0, 13, second) / 2)], dtype)


@case(F32)
def atan2(draw, dtype):
    shape = draw.shape(2)
    return apply(draw, ["ATAN2"], [draw.source(shape, dtype), draw.source(shape, dtype)], dtype)


@case(I32)
@case(U16, U32, gpu=False)
def bits(draw, dtype):
    first, second = broadcast_shapes(draw, 4)
    counts = draw.source(second, dtype, values=draw.rng.integers(-3 * (dtype == I32), 40, second))
    values = draw.source(first, dtype, values=draw.rng.integers(0, 2**32, first).astype(dtype))
    return apply(draw, ["BITWISE_XOR", "RIGHT_SHIFT"], [values, counts], dtype)


@case(F32, I32)
def add_n(draw, dtype):
    shape = draw.shape(3)
    inputs = [draw.source(shape, dtype) for _ in range(draw.size(2, 11))]
    return apply(draw, ["ADD_N"], [*inputs, inputs[0]][draw.pick(0, 1) :], dtype)


@case(*USUAL, I32, I64, half=False)
def compare(draw, dtype):
    return apply(draw, draw.rng.choice(COMPARISONS, 2, replace=False), pair(draw, dtype), BOOL)


@case(I16, gpu=False)
@case(BOOL)
def equality(draw, dtype):
    return apply(draw, COMPARISONS[:2], pair(draw, dtype), BOOL)


@case(BOOL)
def logic(draw, dtype):
    operands = pair(draw, dtype)
    source = draw.source(draw.shape(2), dtype)
    return apply(draw, ["LOGICAL_AND", "LOGICAL_OR"], operands, dtype) + apply(draw, ["LOGICAL_NOT"], [source], dtype)


@case(*USUAL, I32, I64, BOOL)
@case(I16, gpu=False)
def select(draw, dtype):
    first, second = (2, *draw.shape(draw.size(0, 3))), (1,)
    name = draw.pick("SELECT", "SELECT_V2")
    if name == "SELECT":
        shapes = [draw.pick(first, first[:1], ()), first, first]
    else:
        shapes = [first, draw.pick(first, first[-1:]), draw.pick(second, (3, *[1] * len(first)))][:: draw.pick(1, -1)]
    inputs = [draw.source(shape, kind) for shape, kind in zip(shapes, (BOOL, dtype, dtype), strict=True)]
    return apply(draw, [name], inputs, dtype)


@case(*USUAL)
def prelu(draw, dtype):
    shape = draw.shape(4)
    slopes = draw.values(draw.pick(shape[-1:], (1, 1, shape[-1]), shape[1:], (shape[2], 1), shape), dtype)
    alpha = draw.constant(slopes, dtype, draw.quantization(dtype, draw.rng.uniform(0.002, 0.01)))
    return apply(draw, ["PRELU"], [draw.source(shape, dtype), alpha], dtype)


@case(*USUAL)
def rectifier(draw, dtype):
    name = draw.pick("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
    return draw.operator(name, [draw.source(draw.shape(draw.size(0, 5)), dtype)], [draw.result(dtype)])


@case(*USUAL)
@case(I16, gpu=False)
def sigmoid_and_tanh(draw, dtype):
    if dtype == I16:
        source = draw.source((9000,), dtype, (draw.pick(2**-12, 2**-11, draw.rng.uniform(1e-5, 1e-3)), 0))
        return [draw.operator(name, [source], [draw.result(dtype, (2**-15, 0))]) for name in ("LOGISTIC", "TANH")]
    source, low = sweep(draw, dtype), 0 if dtype == F32 else np.iinfo(dtype).min
    sigmoid, tanh = (
        draw.result(dtype, None if dtype == F32 else ends) for ends in ((1 / 256, low), (1 / 128, low + 128))
    )
    return [draw.operator("LOGISTIC", [source], [sigmoid]), draw.operator("TANH", [source], [tanh])]


@case(*USUAL)
@case(I16, gpu=False)
def leaky_relu(draw, dtype):
    alpha = draw.pick(0.0, 0.2, 1.7, -0.3)
    return draw.operator("LEAKY_RELU", [sweep(draw, dtype)], [draw.result(dtype)], "LeakyRelu", alpha=alpha)


@case(*USUAL)
def hard_swish(draw, dtype):
    scale = draw.pick(None, draw.rng.uniform(0.002, 0.01), draw.rng.uniform(0.05, 0.5))
    source = draw.source((256,), dtype, draw.quantization(dtype, scale))
    return apply(draw, ["HARD_SWISH"], [source], dtype)


@case(*USUAL)
@case(I16, gpu=False, steps=1)  # the last place of the C library's erfc and tanh moves a knot of LiteRT's table
def gelu(draw, dtype):
    source = sweep(draw, dtype)
    return [draw.operator("GELU", [source], [draw.result(dtype)], "Gelu", approximate=flag) for flag in (False, True)]


FUNCTIONS = {
    F32: "ABS NEG SIGN EXP ELU SQUARE SIN COS",
    I8: "ABS NEG EXP ELU",
    I16: "ABS NEG EXP RELU RELU6",
    I32: "ABS NEG SIGN",
    I64: "NEG",
}


@case(F32, I8, I32, I64)
@case(I16, gpu=False)
def functions(draw, dtype):
    return apply(draw, FUNCTIONS[dtype].split(), [sweep(draw, dtype)], dtype)


@case(F32, I8)
@case(I16, gpu=False)
def functions_of_positives(draw, dtype):
    return apply(draw, ["SQRT", "RSQRT", "LOG"], [sweep(draw, dtype, positive=True)], dtype)


@case(F32, half=False)
def whole_numbers(draw, dtype):
    source = draw.source((41,), dtype, values=draw.rng.integers(-20, 20, 41) / 4)
    return apply(draw, ["CEIL", "FLOOR", "ROUND"], [source], dtype)


@case(*USUAL, I16, I32, I64, BOOL, F16, half=False)
@case(U16, U32, gpu=False)
def cast(draw, dtype):
    values = draw.rng.normal(0, 1, 27) * 10.0 ** draw.rng.integers(0, 5 if dtype == F16 else 12, 27)
    values[:3] = 0, *((np.nan, -np.inf) if dtype.kind == "f" else (1, -1))
    source = draw.source((27,), dtype, values=values if dtype.kind == "f" else values.astype(I64).astype(dtype))
    kinds = draw.rng.choice([F32, I8, U8, I16, I32, I64, BOOL], 2, replace=False)
    return [draw.operator("CAST", [source], [draw.result(kind)]) for kind in kinds]


@case(F32, gpu=False)
def fake_quant(draw, dtype):
    options = {"min": -draw.rng.uniform(0, 3), "max": draw.rng.uniform(1, 4), "numBits": draw.pick(2, 8, 16)}
    return draw.operator("FAKE_QUANT", [sweep(draw, dtype)], [draw.result(dtype)], "FakeQuant", **options)


@case(F32)
def quantize(draw, dtype):
    return draw.operator("QUANTIZE", [draw.source(draw.shape(3), dtype)], [draw.result(draw.pick(I8, U8))])


@case(F32, half=False)
def quantize_to_16_bits(draw, dtype):
    return draw.operator("QUANTIZE", [draw.source(draw.shape(3), dtype)], [draw.result(I16)])


@case(I8, U8, I16)
def requantize(draw, dtype):
    source, other = sweep(draw, dtype), draw.pick(I8, I16 if dtype == I16 else U8, I16)
    result = draw.result(other, draw.quantization(other, draw.pick(None, draw.scale(source))))
    return draw.operator("QUANTIZE", [source], [result])


@case(I8, U8, I16, F16)
def dequantize(draw, dtype):
    return draw.operator("DEQUANTIZE", [draw.source(draw.shape(2), dtype)], [draw.result(F32)])


@case(I8, U8, steps=1)
def conversions_per_axis(draw, dtype):
    shape, axis = (3, 2, draw.pick(5, 8)), draw.size(0, 2)
    quantized = (*zip(*(draw.quantization(dtype) for _ in range(shape[axis])), strict=True), axis)
    return [
        draw.operator("DEQUANTIZE", [draw.source(shape, dtype, quantized)], [draw.result(F32)]),
        draw.operator("QUANTIZE", [draw.source(shape, F32)], [draw.tensor(shape, dtype, quantized)]),
    ]
