"""ONNX Runtime's activations, its products and convolutions that hold one, and its forerunners of the standard's."""

from collections.abc import Sequence
from typing import Any

from armnn_cl import layers
from armnn_cl.importers.onnx.contrib import check_inputs, microsoft, require_shape
from armnn_cl.importers.onnx.converters import convolution, sampling  # noqa: F401 (for `like_standard`)
from armnn_cl.importers.onnx.converters.matrices import matrix_product
from armnn_cl.importers.onnx.formulas import binary, cast, unary, widened
from armnn_cl.importers.onnx.operator import Operator, Results, converts
from armnn_cl.importers.onnx.quantized import like_standard, standard
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.ir.graph import require
from armnn_cl.ir.tensor import Tensor

# The activations that may be fused, with the attributes that their parameters stand for.
_ACTIVATIONS = {
    "Relu": (), "Sigmoid": (), "Tanh": (), "HardSwish": (), "Softplus": (), "Softsign": (), "LeakyRelu": ("alpha",),
    "Elu": ("alpha",), "ThresholdedRelu": ("alpha",), "HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}  # fmt: skip


def _operands(operator: Operator) -> list[Tensor]:
    """Return the first two inputs, and the bias behind them if there is one."""
    return [operator[index] for index in range(2 + operator.has(2))]


def _parameters(activation: str) -> tuple[str, ...]:
    if activation and activation not in _ACTIVATIONS:
        raise NotUnderstoodError(f"it has the unknown activation {activation}")
    return _ACTIVATIONS.get(activation, ())


def _activated(operator: Operator, values: Tensor, activation: str, parameters: dict[str, Any]) -> Tensor:
    if activation == "Softsign":
        return binary(operator, "Div", values, binary(operator, "Add", unary(operator, "Abs", values), 1))
    return standard(operator, activation, [values], **parameters) if activation else values


def _gelu(operator: Operator, values: Tensor, bias: int, approximate: str) -> Tensor:
    if operator.has(bias):
        values = binary(operator, "Add", values, require_shape("bias", operator[bias], values.shape[-1:]))
    return standard(operator, "Gelu", [values], approximate=approximate)


@converts(*microsoft("Gelu", "BiasGelu", "FastGelu"))
def _gelus(operator: Operator) -> Results:
    kind = operator.record.operator.rpartition(".")[2]
    check_inputs(operator, "X" if kind == "Gelu" else "X bias")
    return _gelu(operator, operator[0], 1, "tanh" if kind == "FastGelu" else "none")


@converts(*microsoft("GemmFastGelu"))
def _gemm_fast_gelu(operator: Operator) -> Results:
    check_inputs(operator, "X W bias")
    return _gelu(operator, matrix_product(operator, operator[0], operator[1]), 2, "tanh")


@converts(*microsoft("QuickGelu"))
def _quick_gelu(operator: Operator, *, alpha: float = 1.702) -> Results:
    check_inputs(operator, "X")
    return operator.add(layers.Activation(operation="Swish", a=alpha), operator[0])


@converts(*microsoft("FusedConv"))
@like_standard("Conv")
def _fused_conv(
    operator: Operator, *, activation: str = "", activation_params: Sequence[float] = (), **attributes: Any
) -> Results:
    check_inputs(operator, "X W B Z")
    names = _parameters(activation)
    require(len(activation_params) == len(names), f"activation_params is {activation_params}; must be {names}")
    result = standard(operator, "Conv", _operands(operator), **attributes)
    if operator.has(3):
        result = binary(operator, "Add", result, require_shape("Z", operator[3], result.shape))
    return _activated(operator, result, activation, dict(zip(names, activation_params, strict=True)))


@converts(*microsoft("FusedGemm"))
@like_standard("Gemm")
def _fused_gemm(
    operator: Operator,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Results:
    check_inputs(operator, "A B C")
    names, given = _parameters(activation), (activation_alpha, activation_beta, activation_gamma)
    parameters = {name: x for name, x in zip(("alpha", "beta", "gamma"), given, strict=True) if x is not None}
    for name in parameters:
        if name not in names:
            raise NotUnderstoodError(f"it has activation_{name}, which {activation!r} does not take")
    product = standard(operator, "Gemm", _operands(operator), **attributes)
    return _activated(operator, product, activation, parameters)


def _turned(operator: Operator, tensor: Tensor, matrix: int, batch: int) -> Tensor:
    """With `batch`, the first axis goes before the last. With `matrix`, the last two then change places."""
    order = list(range(len(tensor.shape)))
    if batch:
        require(len(order) >= 3, f"an input has the shape {tensor.shape}; with transBatch it must have 3 axes or more")
        order.insert(-1, order.pop(0))
    if matrix:
        order[-2:] = reversed(order[-2:])
    return operator.transposed(tensor, order)


@converts(*microsoft("FusedMatMul", "TransposeMatMul"))
def _fused_matmul(
    operator: Operator,
    *,
    alpha: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
    transBatchA: int = 0,  # noqa: N803
    transBatchB: int = 0,  # noqa: N803
) -> Results:
    check_inputs(operator, "A B")
    left, right = (
        _turned(operator, operator[0], transA, transBatchA),
        _turned(operator, operator[1], transB, transBatchB),
    )
    if alpha == 1:
        return matrix_product(operator, left, right)
    # The product need not fit in 16 bits before it is scaled.
    product = matrix_product(operator, widened(operator, left), widened(operator, right))
    return cast(operator, binary(operator, "Mul", product, alpha), left.dtype)


@converts(*microsoft("GridSample"))
@like_standard("GridSample")
def _grid_sample(operator: Operator, **attributes: Any) -> Results:
    check_inputs(operator, "X Grid")
    return standard(operator, "GridSample", _operands(operator), **attributes)
