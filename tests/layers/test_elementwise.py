"""Elementwise layers where LiteRT is no oracle: definitions, extreme values, fusion and invalid input."""

import itertools
import math

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, ModelError, Network, Quantization, TensorInfo, layers
from armnn_cl.placement.policy import BACKENDS
from tests.helpers.harness import assert_same

on_both_backends = pytest.mark.parametrize("backend", BACKENDS)


class Builder:
    """A network, with the right value for each of its outputs."""

    def __init__(self):
        self.network, self.feed, self.rights = Network(), {}, {}
        self.add = self.network.add

    def source(self, values, data_type=DataType.Float32, quantization=None):
        name, info = f"x{len(self.feed)}", TensorInfo(np.shape(values), data_type, quantization)
        self.feed[name] = np.array(values, info.dtype)
        return self.network.input(name, info)

    def expect(self, tensor, values):
        name = f"{len(self.rights)}: {self.network.nodes[-1].layer}"
        self.network.output(name, tensor)
        self.rights[name] = np.array(values, tensor.dtype).reshape(tensor.shape)

    def check(self, backend, error=1e-6, **options):
        """Returns the number of layers in each step."""
        with armnn_cl.Executor(self.network, [backend], **options) as executor:
            ours = executor.run(self.feed)
            assert_same(ours, self.rights, error=error)
            for name, right in self.rights.items():
                assert right.dtype.kind == "f" or np.array_equal(ours[name], right), name
            return sorted(len(step.layers) for step in executor.profile(self.feed, runs=1).steps)


@on_both_backends
def test_functions_follow_their_definitions(backend):
    builder, points = Builder(), [-100, -7.5, -1.25, -1e-3, 0, 0.3, 0.9, 2.5, 6.5, 100]
    source = builder.source(points)
    for layer, function in {
        layers.Activation(operation="Linear", a=2, b=-3): lambda x: 2 * x - 3,
        layers.Activation(operation="TanH", a=2, b=0.5): lambda x: 2 * math.tanh(x / 2),
        layers.Activation(operation="BoundedReLu", a=2, b=-1): lambda x: min(max(x, -1), 2),
        layers.Activation(operation="SoftReLu"): lambda x: math.log(1 + math.exp(x)),
        layers.Activation(operation="LeakyReLu"): lambda x: x if x > 0 else x / 100,
        layers.Activation(operation="Elu", a=3): lambda x: x if x > 0 else 3 * (math.exp(x) - 1),
        layers.Activation(operation="Abs"): abs,
        layers.Activation(operation="Sqrt"): lambda x: math.sqrt(x) if x >= 0 else math.nan,
        layers.ElementwiseUnary(operation="Erf"): math.erf,
        layers.Floor(): math.floor,
    }.items():
        builder.expect(builder.add(layer, source), [function(x) for x in points])
    builder.check(backend)


@on_both_backends
def test_batch_normalization_follows_its_definition(backend):
    builder, rows = Builder(), [[1, 4, -2], [4, 2, 0.5]]
    channels = [(3, 4, 3, 2), (3, 9, 2, 1), (-1, 0, 0, -0.5)]  # mean, variance, beta, gamma
    constants = [builder.network.constant(np.float32(values)) for values in zip(*channels, strict=True)]
    result = builder.add(layers.BatchNormalization(epsilon=0.25), builder.source(rows), *constants)
    pairs = (pair for row in rows for pair in zip(row, channels, strict=True))
    builder.expect(result, [(x - m) / math.sqrt(v + 0.25) * g + b for x, (m, v, b, g) in pairs])
    builder.check(backend)


@on_both_backends
@pytest.mark.parametrize(("data_type", "bits"), [(DataType.Signed32, 32), (DataType.Signed64, 64)])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)], ids=["vectors", "scalars"])
def test_integer_division_never_traps(backend, data_type, bits, shape):
    builder, low = Builder(), -(2 ** (bits - 1))
    pairs = list(itertools.product([low, -7, -1, 3, 1, 2, 7, -low - 1], repeat=2))
    left, right = (np.reshape(values, shape) for values in zip(*pairs, strict=True))
    if len(shape) > 1:  # operands that broadcast along different axes leave no vectors
        left, right, pairs = left[::8].reshape(1, 8, 1), right[:8].reshape(8, 1, 1), [(b, a) for a, b in pairs]
    inputs = builder.source(left, data_type), builder.source(right, data_type)
    for operation, function in {
        "Div": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
        "FloorDiv": lambda a, b: a // b,
        "FloorMod": lambda a, b: a % b,
        "Power": lambda a, b: pow(a, abs(b), 2**bits) if b >= 0 or abs(a) == 1 else 0,
    }.items():
        wrapped = [(function(a, b) - low) % 2**bits + low for a, b in pairs]
        builder.expect(builder.add(layers.ElementwiseBinary(operation=operation), *inputs), wrapped)
    builder.check(backend)


@on_both_backends
def test_floor_division_sees_the_true_quotient(backend):
    builder, left, right = Builder(), np.float32([1, -1, 6, 0.7, 0]), np.float32([0.1, 0.1, -2, 0.1, 3])
    result = builder.add(layers.ElementwiseBinary(operation="FloorDiv"), builder.source(left), builder.source(right))
    builder.expect(result, [a // b for a, b in zip(left.tolist(), right.tolist(), strict=True)])
    builder.check(backend)


@on_both_backends
def test_nan_passes_through_extremes_and_clamps(backend):
    builder, nan = Builder(), math.nan
    left, right = builder.source([nan, 1, 2, nan]), builder.source([1, nan, 9, nan])
    builder.expect(builder.add(layers.Maximum(), left, right), [nan, nan, 9, nan])
    builder.expect(builder.add(layers.Minimum(), left, right), [nan, nan, 2, nan])
    builder.expect(builder.add(layers.Addition(clamp=(0, 6)), left, right), [nan, nan, 6, nan])
    builder.expect(builder.add(layers.Comparison(operation="NotEqual"), left, left), [1, 0, 0, 1])
    builder.check(backend)


@on_both_backends
def test_quantized_operands_keep_their_own_scales(backend):
    builder = Builder()
    left = builder.source([10, 14, 255, 0], DataType.QAsymmU8, Quantization(0.5, 10))  # 0, 2, 122.5, -5
    right = builder.source([102, 101, 100, 100], DataType.QAsymmU8, Quantization(3, 100))  # 6, 3, 0, 0
    builder.expect(builder.add(layers.Maximum(), left, right, output=Quantization(1, 1)), [7, 4, 124, 1])
    divisor = builder.source([102, 101, 101, 101], DataType.QAsymmU8, Quantization(3, 100))  # 6, 3, 3, 3
    builder.expect(builder.add(layers.Division(), left, divisor, output=Quantization(1 / 12, 9)), [9, 17, 255, 0])
    builder.check(backend)


@on_both_backends
def test_casts_in_a_chain_lose_what_their_types_lose(backend):
    builder = Builder()
    halves = builder.add(layers.ConvertFp32ToFp16(), builder.source([2049, 2051, 1e-9, 0.1]))
    builder.expect(builder.add(layers.ConvertFp16ToFp32(), halves), [2048, 2052, 0, 1638 / 16384])
    for data_type, right in {
        DataType.Signed8: [44, -1, -128, 5],
        DataType.Unsigned8: [44, 255, 128, 5],
        DataType.Boolean: [1, 1, 1, 1],
    }.items():
        narrow = builder.add(
            layers.Cast(data_type=data_type), builder.source([300, -1, 128, 2**40 + 5], DataType.Signed64)
        )
        builder.expect(builder.add(layers.Cast(data_type=DataType.Float32), narrow), right)
    builder.check(backend)


@pytest.mark.parametrize("position", range(3))
def test_a_chain_enters_where_by_any_operand(position):
    builder, arrays = Builder(), [[True, False, False, True], [1, 2, 3, 4], [2**40]]
    inputs = [builder.source(arrays[0], DataType.Boolean), *(builder.source(x, DataType.Signed64) for x in arrays[1:])]
    if position == 2:
        inputs[2] = builder.add(layers.Addition(), inputs[2], builder.network.constant(np.zeros(4, np.int64)))
    else:
        inputs[position] = builder.add(layers.Cast(), inputs[position])
    builder.expect(builder.add(layers.Where(), *inputs), [1, 2**40, 2**40, 4])
    assert builder.check("GpuAcc") == [2]


def test_fusion_keeps_an_output_that_later_layers_read():
    builder, x = Builder(), np.arange(-7.0, 14).reshape(3, 7)
    negated = builder.add(layers.ElementwiseUnary(operation="Neg"), builder.source(x))
    builder.expect(negated, -x)
    rectified = builder.add(layers.Activation(), negated)
    squared = builder.add(layers.Multiplication(), rectified, rectified)
    builder.expect(builder.add(layers.Subtraction(), negated, squared), -x - np.maximum(-x, 0) ** 2)
    assert builder.check("GpuAcc") == [1, 3]


def test_a_long_chain_is_split():
    builder = Builder()
    value = one = builder.source([1] * 5, DataType.QAsymmS8, Quantization(1))
    for _ in range(20):
        value = builder.add(layers.Addition(), value, one)
    builder.expect(value, [21] * 5)
    assert builder.check("GpuAcc") == [4, 8, 8]


def test_a_square_inside_a_chain_does_not_overflow_in_half_precision():
    builder, x = Builder(), np.linspace(-3000, 3000, 11)
    squared = builder.add(layers.Activation(operation="Square"), builder.source(x))
    builder.expect(builder.add(layers.ElementwiseUnary(operation="Sqrt"), squared), np.abs(x))
    builder.check("GpuAcc", precision="fp16")


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (layers.Addition(), [(2, 3), (2,)], r"\(2, 3\) and \(2,\) do not broadcast"),
        (layers.Where(), [(2,), (1,), (3,)], "do not broadcast"),
        (
            layers.BatchNormalization(),
            [(2, 3), (3,), (2,), (3,), (3,)],
            r"variance has the shape \(2,\); must be \(3,\)",
        ),
        (layers.FakeQuantization(minimum=1, maximum=1), [(2,)], "must be below the maximum"),
        (layers.FakeQuantization(bits=0), [(2,)], "bits is 0"),
        (layers.Cast(data_type="Float16"), [(2,)], "must be a DataType"),
    ],
)
def test_invalid_layers_are_rejected(layer, shapes, message):
    builder = Builder()
    with pytest.raises(ModelError, match=message):
        builder.add(layer, *(builder.source(np.zeros(shape)) for shape in shapes))


@pytest.mark.parametrize(
    ("operation", "target", "steps"),
    [("Sigmoid", "mali-g610", [2]), ("Gelu", "mali-g610", [1, 1]), ("Gelu", "cpu", [2])],
)
def test_only_short_functions_join_a_gpus_tile(operation, target, steps):
    builder = Builder()
    product = builder.add(
        layers.FullyConnected(), builder.source([[0, 0]]), builder.network.constant(np.eye(2, dtype="f"))
    )
    builder.expect(builder.add(layers.Activation(operation=operation), product), [0.5 * (operation == "Sigmoid")] * 2)
    assert builder.check("GpuAcc", target=target) == steps
