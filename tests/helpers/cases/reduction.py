"""Reductions, rankings, normalizations and Fourier transforms."""

import numpy as np

from tests.helpers.cases.drawing import BOOL, F32, I8, I16, I32, I64, USUAL, case

C64 = np.dtype(np.complex64)


def _rows(draw):
    return draw.pick(draw.shape(draw.size(1, 4)), draw.shape(draw.size(1, 4)), (2, 301))


def _reduce(draw, name, source, result):
    rank = len(draw.graph.tensors[source].shape)
    axes = draw.integers(draw.rng.integers(-rank, rank, draw.size(0, 2 * rank) or draw.size(0, 1)))
    return draw.operator(name, [source, axes], [result], "Reducer", keepDims=draw.pick(False, True))


def _reduced_shape(draw):
    return draw.pick(draw.shape(draw.size(1, 5)), draw.shape(draw.size(2, 5)), (1, 9, 9, 12), (3, 200))


@case(*USUAL, weight=2)
@case(I16, I32, I64, gpu=False)
def mean(draw, dtype):
    return _reduce(draw, "MEAN", draw.source(_reduced_shape(draw), dtype), draw.result(dtype))


@case(*USUAL, I32)
@case(I16, I64, gpu=False)
def total(draw, dtype):
    source = draw.source(_reduced_shape(draw), dtype)
    wider = draw.quantization(dtype, draw.scale(source) * draw.rng.uniform(0.7, 30)) if dtype.itemsize < 4 else None
    return _reduce(draw, "SUM", source, draw.result(dtype, wider))


@case(*USUAL, I16, I32)
@case(I64, gpu=False)
def extreme(draw, dtype):
    source = draw.source(_reduced_shape(draw), dtype)
    return _reduce(draw, draw.pick("REDUCE_MAX", "REDUCE_MIN"), source, draw.like(source))


@case(F32, I32, half=False)
@case(I64, gpu=False)
def product(draw, dtype):
    shape = draw.shape(draw.size(1, 3))
    values = draw.rng.choice([-1, 1], shape) * (
        draw.rng.uniform(0.8, 1.2, shape) if dtype == F32 else draw.rng.choice([1, 1, 1, 3], shape)
    )
    return _reduce(draw, "REDUCE_PROD", draw.source(shape, dtype, values=values), draw.result(dtype))


@case(I8, I16)
def quantized_product(draw, dtype):
    steps = np.iinfo(dtype).max
    source = draw.source(draw.pick((2, 3), (2, 1, 2), (4,), (1, 4)), dtype, draw.quantization(dtype, 1 / steps))
    result = draw.result(dtype, draw.quantization(dtype, draw.rng.uniform(0.5, 2) / steps))
    return _reduce(draw, "REDUCE_PROD", source, result)


@case(BOOL, weight=2)
def any_or_all(draw, dtype):
    name, share = draw.pick(("REDUCE_ANY", 0.05), ("REDUCE_ALL", 0.95))
    shape = _reduced_shape(draw)
    return _reduce(draw, name, draw.source(shape, dtype, values=draw.rng.random(shape) < share), draw.result(dtype))


def _with_ties(draw, shape, dtype):
    return draw.source(shape, dtype, values=draw.rng.choice(draw.values(draw.pick(3, 100), dtype), shape))


@case(*USUAL, I32, BOOL)
def arg_min_max(draw, dtype):
    shape, (name, kind) = _reduced_shape(draw), draw.pick(("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
    axis = draw.constant(draw.size(-len(shape), len(shape) - 1), draw.pick(I32, I64))
    result = draw.result(draw.pick(I32, I64))
    inputs = [_with_ties(draw, shape, dtype), axis]
    return draw.operator(name, inputs, [result], kind, outputType=draw.graph.tensors[result].type)


@case(*USUAL, I16, I32)
@case(I64, gpu=False)
def top_k(draw, dtype):
    shape = _rows(draw)
    source = _with_ties(draw, shape, dtype)
    results = [draw.like(source), draw.tensor((), draw.pick(I32, I16))]
    draw.operator("TOPK_V2", [source, draw.constant(draw.size(1, shape[-1]), draw.pick(I32, I16))], results)
    return results


@case(F32, I32, weight=2)
@case(I64, gpu=False)
def cumulative_sum(draw, dtype):
    shape = draw.shape(draw.size(1, 5))
    inputs = [draw.source(shape, dtype), draw.integers(draw.size(-len(shape), len(shape) - 1))]
    options = {"exclusive": draw.pick(False, True), "reverse": draw.pick(False, True)}
    return draw.operator("CUMSUM", inputs, [draw.result(dtype)], "Cumsum", **options)


@case(*USUAL, weight=2)
@case(I16, gpu=False)
def softmax(draw, dtype):
    source, stored = draw.source(_rows(draw), dtype), draw.pick(dtype, dtype, I16)
    if dtype == F32:
        result = draw.result(F32)
    elif dtype == I16:
        result = draw.result(I16, (2**-15, 0))
    else:
        result = draw.result(stored, (256.0**-stored.itemsize, np.iinfo(stored).min))
    return draw.operator("SOFTMAX", [source], [result], "Softmax", beta=draw.pick(1.0, 0.3, 2.0, 25.0))


@case(*USUAL, steps=1)
def log_softmax(draw, dtype):
    result = draw.result(dtype, None if dtype == F32 else (1 / 16, np.iinfo(dtype).max))
    return draw.operator("LOG_SOFTMAX", [draw.source(_rows(draw), dtype)], [result], "LogSoftmax")


@case(*USUAL)
def l2_normalization(draw, dtype):
    result = draw.result(dtype, None if dtype == F32 else (1 / 128, np.iinfo(dtype).min + 128))
    return draw.operator("L2_NORMALIZATION", [draw.source(_rows(draw), dtype)], [result], "L2Norm")


@case(F32, gpu=False)
def spectrum(draw, dtype):
    source = draw.source(draw.shape(draw.size(2, 4)), dtype)
    lengths = draw.integers([draw.pick(1, 2, 4, 8), draw.pick(2, 4, 16, 64)])
    transformed = draw.operator("RFFT2D", [source, lengths], [draw.result(C64)])
    parts = [draw.operator(name, [transformed], [draw.result(dtype)]) for name in ("REAL", "IMAG", "COMPLEX_ABS")]
    return [transformed, *parts]
