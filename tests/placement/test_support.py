"""The rule vocabulary, and questions about single layers."""

import re

import pytest

from armnn_cl import DataType, InputError, Quantization, TensorInfo, is_layer_supported, layers
from armnn_cl.ir.graph import ALIASES
from armnn_cl.ir.tensor import Tensor
from armnn_cl.placement import vocabulary
from armnn_cl.placement.rules import support_matrix
from tests.helpers.harness import shared

F32, S8, S32 = DataType.Float32, DataType.QAsymmS8, DataType.Signed32


def info(shape, data_type=F32, scale=1.0, axis=None):
    return TensorInfo(shape, data_type, Quantization(scale, axis=axis) if data_type.name.startswith("Q") else None)


def operand(role, *description, **more):
    return role, Tensor(role, info(*description, **more))


A, B, Q = operand("a", (2, 3)), operand("b", (3,)), operand("q", (2, 3), S8)
RULES = {  # arguments that keep the rule, arguments that break it, and the reason
    "types_are_equal": ((A, B), (A, B, Q), "q is QAsymmS8; must be Float32, like a"),
    "quantization_parameters_are_equal": ((Q, Q), (Q, operand("r", (), S8, 0.5)), "r has Quantization(scale=0.5,"),
    "type_any_of": ((Q, [F32, S8]), (Q, [F32, S32]), "q is QAsymmS8; must be one of Float32, Signed32"),
    "type_is": ((A, F32), (A, S8), "a is Float32; must be QAsymmS8"),
    "type_not_per_axis_quantized": ((Q,), (operand("w", (2,), S8, [1, 2], 0),), "w has Quantization(2 scales, axis=0)"),
    "bias_and_weights_types_match": ((B, A), (B, Q), "b is Float32; must be Signed32, since q is QAsymmS8"),
    "bias_and_weights_types_compatible": ((Q, [S32]), (Q, [F32]), "q is QAsymmS8 and needs a Signed32 bias"),
    "shapes_are_same_rank": ((A, Q), (A, B), "b has rank 1; must have rank 2, like a"),
    "shapes_are_same_total_size": ((A, operand("c", (6,))), (A, B), "b has 3 elements; must have 6, like a"),
    "shapes_are_broadcast_compatible": ((B, A, A), (A, operand("c", (2,)), A), "c has the shape (2,); must broadcast"),
    "tensor_num_dimensions_are_correct": ((A, 2), (A, 4), "a has rank 2; must have rank 4"),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_gives_a_reason_only_when_it_is_broken(name):
    kept, broken, reason = RULES[name]
    assert not list(getattr(vocabulary, name)(*kept))
    (given,) = getattr(vocabulary, name)(*broken)
    assert given.startswith(reason)


def test_every_rule_of_arm_nn_has_a_counterpart():
    names = re.findall(r"struct (\w+) : public Rule", shared("reference/LayerSupportRules.hpp.txt").read_text())
    assert {re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower() for name in names} == RULES.keys()


def test_every_layer_type_of_arm_nn_is_listed_and_runs():
    names = set(re.findall(r"case LayerType::(\w+)", shared("reference/RefLayerSupport.cpp.txt").read_text()))
    names |= {"Switch", "StandIn", "PreCompiled"}
    matrix, idle = support_matrix(), {"Switch", "Merge", "PreCompiled", "StandIn"}
    assert len(names) == 77
    assert {name for name in names if not matrix[name]["CpuRef"]} == idle
    host_only = {"DetectionPostProcess", "Debug", "FakeQuantization", "QLstm", "QuantizedLstm"}
    assert {name for name in names if not matrix[name]["GpuAcc"]} <= idle | host_only


def test_an_alias_lists_only_the_types_of_its_own_case():
    assert support_matrix()["ConvertFp16ToFp32"] == {"GpuAcc": ["Float16"], "CpuRef": ["Float16"]}
    assert ALIASES.keys() <= support_matrix().keys()


def test_a_refusal_gives_every_reason_with_the_values_seen():
    inputs = [info((1, 4, 4, 3), S8), info((2, 1, 1, 3)), info((2,), S32)]
    answer = is_layer_supported("GpuAcc", layers.Convolution2d(), inputs, [info((1, 4, 4, 2))], target="mali-g610")
    assert not answer
    assert [reason.partition(";")[0] for reason in answer.reasons] == [
        "weights is Float32",
        "output is Float32",
        "bias is Signed32",
    ]


@pytest.mark.parametrize("backend", ["GpuAcc", "CpuRef"])
@pytest.mark.parametrize(
    ("layer", "inputs", "outputs", "reason"),
    [
        (layers.Convolution2d(), [info((None, 4, 4, 3)), info((2, 1, 1, 3))], [info((None, 4, 4, 2))], None),
        (layers.Input(), [], [info((2,))], None),
        (layers.Output(), [info((2,))], [], None),
        (layers.Constant(), [], [info((2,), S8)], None),
        (layers.Softmax(), info((2, 3)), None, None),
        (layers.Softmax(), info((2, 3), S32), None, "input is Signed32; must be one of"),
        (layers.Softmax(), info((2, 3)), info((6,)), "output has rank 1; must have rank 2"),
        (layers.Softmax(), info((2, 3)), info((3, 2)), "output has the shape (3, 2); must have (2, 3)"),
        (layers.Softmax(), info((2, 3)), [info((2, 3))] * 2, "there are 2 outputs; must be 1"),
        (layers.Reshape(shape=(6,)), info((2, 3)), info((5,)), "output has 5 elements; must have 6"),
        (layers.Addition(), [info((2, 3)), info((3,))], info((2, 1)), "input has the shape (2, 3); must broadcast"),
        (layers.Addition(), [info((2, 3)), info((2,))], info((2, 3)), "the shapes (2, 3) and (2,) do not broadcast"),
        (layers.Merge(), [info((2,))] * 2, info((2,)), "Merge is not supported"),
    ],
)
def test_is_layer_supported(backend, layer, inputs, outputs, reason):
    answer = is_layer_supported(backend, layer, inputs, outputs)
    assert bool(answer) == (reason is None)
    assert reason is None or answer.reasons[0].startswith(reason)


def test_the_device_and_the_accumulator_set_limits():
    (reason, _) = is_layer_supported("GpuAcc", layers.Softmax(), info((2**29,)), target="mali-g52").reasons
    assert reason == "input takes 2147483648 bytes; the device's largest buffer has 1073741824"
    weights = TensorInfo((1, 40_000), DataType.QAsymmU8, Quantization(1, 255))
    (reason,) = is_layer_supported("GpuAcc", layers.FullyConnected(), [weights, weights]).reasons
    assert reason == "a sum of 40000 products can reach 2601000000; must stay below 2^31"


def test_an_unknown_backend_is_an_error():
    with pytest.raises(InputError, match="no backend 'CpuAcc'"):
        is_layer_supported("CpuAcc", layers.Softmax(), info((2,)))
