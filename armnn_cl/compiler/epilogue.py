"""What a kernel does to its results before it stores them: the rest of its own layer, then the step's other nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armnn_cl.compiler.accesses import Operand, moved_operand, result_stores
from armnn_cl.compiler.fusion.factors import ScaledBinary
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context, Parameter, Parameters, divides
from armnn_cl.compiler.strides import aligned_shape, broadcast_strides, offset_terms
from armnn_cl.compiler.thresholds import Bounds, fit_staircase
from armnn_cl.ir.graph import Node
from armnn_cl.ir.rounding import UNCLAMPED, Clamp, Ties, along_axis, dequantize, fixed_point, stored_limits
from armnn_cl.ir.sizes import known_alike, known_at_least, known_equal, known_multiple, maximum
from armnn_cl.ir.tensor import Array, Shape, Tensor
from armnn_cl.layers import (
    Activation,
    BatchNormalization,
    Cast,
    Comparison,
    ElementwiseBinary,
    ElementwiseUnary,
    Quantize,
    Where,
)
from armnn_cl.layers.elementwise import Binary, Unary, convert, is_per_axis, stored_values
from armnn_cl.layers.quantized_functions import ADDITION_HEADROOM, addition_scales, product_scale

_SHORT_STAGES = ("binary", "scaled_binary", "at_least", "at_most", "shift", "convert", "recall")


@dataclass(frozen=True)
class Earlier:
    """The value after so many stages."""

    stages: int


@dataclass(frozen=True)
class Stage:
    """One statement of the epilogue: the `epilogue.mako` def that writes it, its type, and that def's arguments."""

    kind: str
    type: str
    fields: dict[str, Any]


class Epilogue:
    """The stages for vectors of results, which are seen as rows (the axes before `split`) of columns (the rest)."""

    def __init__(self, step: Step, context: Context, split: int, width: int, start_type: str) -> None:
        self._step, self._split = step, split
        self.shape = step.outputs[0].shape
        self.columns = math.prod(self.shape[split:])
        self.width = width
        self.aligned = divides(width, self.columns)
        self.start_type = start_type
        self.parameters = Parameters(context)
        self.stores = result_stores(step, self.parameters, self.columns, width)
        self.output = self.stores[0].buffer
        self.alias = self.stores[0].start is not None  # whether the result lies within another tensor
        self.stages: list[Stage] = []
        self._earlier: dict[Tensor, Earlier] = {}
        self.streams: list[Parameter] = []  # the operands that are as large as the result
        self.held: list[Operand] = []  # constants of each column, which a tile can load once for all its rows
        self.rounds = step.outputs[0] in context.widened

    @property
    def visible(self) -> dict[str, object]:
        """What templates read."""
        return vars(self) | {"_step": None, "_earlier": None, "parameters": self.parameters.items}

    @property
    def is_long(self) -> bool:
        """Whether a copy of it for each result of a tile would take long to compile."""
        return any(stage.kind not in _SHORT_STAGES for stage in self.stages)

    @property
    def _type(self) -> str:
        return self.stages[-1].type if self.stages else self.start_type

    def operand(self, name: str, source: Tensor | Array, parameters: Parameters | None = None) -> Operand | Earlier:
        """A tensor or array that broadcasts against the result. A constant is repeated to fill the columns."""
        if isinstance(source, Tensor) and source in self._earlier:
            return self._earlier[source]
        if move := next((node for node in self._step.moves if node.output is source), None):
            return moved_operand(
                name if parameters else self._named(name), move, parameters or self.parameters, self.width
            )
        shape = aligned_shape(source.shape, self.shape)
        if not _is_whole_or_one(shape, self.shape, self._split):
            values = np.reshape(source.constant if isinstance(source, Tensor) else source, shape)
            shape = (*shape[: self._split], *self.shape[self._split :])
            source = np.broadcast_to(values, shape)
        strides = broadcast_strides(shape, self.shape)
        terms = offset_terms(self.shape[: self._split], strides[: self._split])
        buffer = parameters.read(name, source) if parameters else self.parameters.read(self._named(name), source)
        if not parameters and isinstance(buffer.value, Tensor) and known_alike(shape, self.shape):
            self.streams.append(buffer)
        return Operand(buffer, terms, not known_equal(math.prod(shape[self._split :]), 1))

    def add_bias(self, bias: Array) -> None:
        """Add a value to each channel."""
        self._combine("Add", bias, name="bias")
        if self.start_type == "int":
            self._hold(self.stages[-1].fields["other"])

    def clamp(self, clamp: Clamp) -> None:
        """Clamp floats."""
        if clamp[0] > -math.inf:
            self._stage("at_least", "float", limit=self._real("low", clamp[0]))
        if clamp[1] < math.inf:
            self._stage("at_most", "float", limit=self._real("high", clamp[1]))

    def clamp_integers(self, low: int | None, high: int) -> None:
        """Clamp integers."""
        if low is not None:
            self._stage("at_least", "int", limit=self._integer("low", low))
        self._stage("at_most", "int", limit=self._integer("high", high))

    def requantize(self, scales: Array, sums: Bounds, result: Tensor, clamp: Clamp) -> None:
        """Turn sums within these bounds into stored values, by fixed-point scales."""
        if self._climb(scales, sums, result, clamp):
            return
        (multiplier, exponent), largest = fixed_point(scales), max(-np.min(sums[0]), np.max(sums[1]))
        rectified = stored_limits(result, clamp)[0] == result.quantization.zero_point
        if rectified and largest < 2**30 and np.all((exponent > -31) & (exponent <= 0)):
            self._stage("rectify_and_rescale", "int", scale=self._scale("", multiplier, exponent))
            self.saturate(result, clamp, rectified=True)
        else:
            self.rescale(multiplier, exponent)
            self.saturate(result, clamp)

    def rescale(self, multiplier: Array, exponent: Array) -> None:
        """Multiply integers by a fixed-point scale: one for all, or one for each channel."""
        self._stage("rescale", "int", scale=self._scale("", multiplier, exponent))

    def rescale_by_sizes(self, multiplier: int, exponent: int) -> None:
        """Multiply integers by one fixed-point scale, which may depend on open sizes."""
        parts = {"multiplier": multiplier, "right": maximum(-exponent, 0)}
        if not known_at_least(0, exponent):
            parts["left"] = maximum(exponent, 0)
        self._stage("rescale", "int", scale={name: self._integer(name, part) for name, part in parts.items()})

    def requantize_as_float64(self, scales: Array, sums: Bounds, result: Tensor, clamp: Clamp) -> None:
        """Do the same by float64 scales, to the bit, on devices that have no doubles."""
        if self._climb(scales, sums, result, clamp, as_float64=True):
            return
        fraction, exponent = np.frexp(scales)
        mantissa = np.ldexp(fraction, 63).astype(np.uint64)
        high, low = (part.astype(np.uint32).view(np.int32) for part in np.divmod(mantissa, np.uint64(2**32)))
        parts = {"high": high, "low": low, "exponent": exponent.astype(np.int32)}
        self._stage("rescale_as_float64", "int", **{name: self.operand(name, part) for name, part in parts.items()})
        self.saturate(result, clamp)

    def _climb(self, scales: Array, sums: Bounds, result: Tensor, clamp: Clamp, as_float64: bool = False) -> bool:
        """Requantize in the short form of `thresholds.py`, and return whether there is one. A CPU has no use for it."""
        if self.parameters.context.target.serial or result.dtype.itemsize > 1:
            return False
        if not np.ptp(scales):
            scales, sums = scales[:1], (np.min(sums[0], keepdims=True), np.max(sums[1], keepdims=True))
        (low, high), zero_point = stored_limits(result, clamp), result.quantization.zero_point
        if not (fitted := fit_staircase(scales, sums, (low - zero_point, high - zero_point), as_float64)):
            return False

        def constant(name: str, values: Array) -> Operand | Earlier | Parameter:
            if len(values) > 1:
                return self._hold(self.operand(name, values))
            return self._real(name, values[0]) if values.dtype.kind == "f" else self._integer(name, values[0])

        constants = {name: constant(name, values) for name, values in vars(fitted).items() if values is not None}
        self._stage("staircase", "int", **constants)
        self.saturate(result, clamp)
        return True

    def _hold(self, operand: Operand | Earlier) -> Operand | Earlier:
        on_gpu = not self.parameters.context.target.serial
        if on_gpu and isinstance(operand, Operand) and operand.has_columns and not operand.terms:
            self.held.append(operand)
        return operand

    def rescale_as_float32(self, scales: Array, bias: Array | None) -> None:
        """In float32, add to each channel its bias, if any, multiply it by its scale, and round, ties to even."""
        self._convert("float")
        if bias is not None:
            self.add_bias(bias.astype(np.float32))
        self._combine("Mul", scales, name="scale")
        self._hold(self.stages[-1].fields["other"])
        self._stage("to_steps", "int", ties="TiesToEven")

    def saturate(self, result: Tensor, clamp: Clamp = UNCLAMPED, rectified: bool = False) -> None:
        """Turn steps from the zero point into stored values."""
        (low, high), zero_point = stored_limits(result, clamp), result.quantization.zero_point
        self.clamp_integers(None if rectified else low - zero_point, high - zero_point)
        self._stage("shift", "int", by=self._integer("zero_point", zero_point))

    def quantize(self, result: Tensor, ties: Ties = "TiesAway") -> None:
        """Turn floats into stored values, if the result is quantized."""
        if not result.quantized:
            return
        if result.quantization.axis is None:
            self._stage("quantize", "int", scale=self._real("scale", result.quantization.scale), ties=ties)
            self.saturate(result)
            return
        (scales, zero_points), limits = along_axis(result), np.iinfo(result.dtype)
        self._stage("quantize", "int", scale=self.operand("scale", scales), ties=ties)
        self._combine("Add", zero_points, name="zero_point")
        self.clamp_integers(limits.min, limits.max)

    def append(self, nodes: Sequence[Node], current: Tensor) -> None:
        """Apply elementwise nodes, each of which reads `current`, the value so far, or the result of an earlier one."""
        for node in nodes:
            self._convert(working_type(current))
            self._earlier[current] = Earlier(len(self.stages))
            if current not in node.inputs:
                current = next(tensor for tensor in node.inputs if tensor in self._earlier)
                self._stage("recall", working_type(current), value=self._earlier[current])
            layer, position = node.layer, node.inputs.index(current)
            if isinstance(layer, Unary):
                self._unary(node, layer)
            elif isinstance(layer, Binary):
                self._binary(node, layer, swapped=position == 1)
            elif isinstance(layer, ScaledBinary):
                factors = self.operand("factor", node.inputs[1]), self._hold(self.operand("other", node.inputs[2]))
                self._stage("scaled_binary", self._type, factors=factors, **vars(layer))
            elif isinstance(layer, Where):
                self._where(node, position)
            else:
                assert isinstance(layer, BatchNormalization)
                self._normalize(node, layer)
            current = node.output

    def complete(self) -> "Epilogue":
        """Apply the nodes that follow the step's first."""
        self.append(self._step.chain[1:], self._step.chain[0].output)
        return self

    def look_up(self, table: Array, source: Tensor) -> None:
        """Replace each stored value by the table's entry for its byte. A mere shift and clamp is computed."""
        values, low, high = stored_values(source).astype(np.int32), int(table.min()), int(table.max())
        inside = np.argmax((low < table) & (table < high))
        offset = int(table[inside]) - int(values[inside])
        if np.array_equal(np.clip(values + offset, low, high), table):
            self._stage("shift", "int", by=self._integer("offset", offset))
            self.clamp_integers(low, high)
        else:
            self._stage("look_up", "int", table=self.parameters.read(self._named("table"), table))

    def _unary(self, node: Node, layer: Unary) -> None:
        source, result = node.inputs[0], node.output
        requantizes = source.quantized and result.quantized and not is_per_axis(node)
        ties: Ties = layer.rounding if isinstance(layer, Quantize) else "TiesAway"
        if isinstance(layer, Cast):
            self._cast(source, result)
        elif isinstance(layer, Quantize) and np.int32 in (source.dtype, result.dtype):
            self._requantize_steps(source, result)
        elif requantizes and source.dtype.itemsize == 1:
            self.look_up(layer.table(node), source)
        elif requantizes and ties == "TiesAway":
            assert isinstance(layer, Quantize)
            self._requantize_steps(source, result)
        elif isinstance(layer, ElementwiseUnary):
            self._stage("unary", self._type, operation=layer.operation, type=self._type)
        elif not isinstance(layer, Activation):
            self._dequantize(source)
            self.quantize(result, ties)
        elif layer.clamp:
            self.clamp(layer.clamp)
        else:
            a, b = layer.parameters
            self._stage("activation", "float", operation=layer.operation, a=self._real("a", a), b=self._real("b", b))

    def _requantize_steps(self, source: Tensor, result: Tensor) -> None:
        self._centre(source)
        self.rescale(*fixed_point(source.quantization.scale / result.quantization.scale))
        if result.quantized:
            self.saturate(result)
        else:
            self._stage("shift", "int", by=self._integer("zero_point", result.quantization.zero_point))

    def _centre(self, source: Tensor) -> None:
        if source.quantization.axis is None:
            self._stage("shift", "int", by=self._integer("offset", -source.quantization.zero_point))
        else:
            self._combine("Sub", along_axis(source)[1], name="zero_point")

    def _dequantize(self, source: Tensor) -> None:
        if not source.quantized:
            return
        self._centre(source)
        scales = along_axis(source)[0]
        scale = self.operand("scale", scales) if scales.ndim else self._real("scale", source.quantization.scale)
        self._stage("dequantize", "float", scale=scale)

    def _cast(self, source: Tensor, result: Tensor) -> None:
        target = working_type(result)
        if result.dtype == np.bool_:
            self._stage("is_nonzero", "int")
        elif target == "float" or np.can_cast(source.dtype, result.dtype):
            self._convert(target)
        elif self._type == "float":
            self._stage("truncate", target, type=target)
            if result.dtype.itemsize < 4:
                self.clamp_integers(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
        else:
            self._convert(target)
            if result.dtype.itemsize < 4:
                self._stage("wrap", "int", bits=8 * result.dtype.itemsize, low=np.iinfo(result.dtype).min)

    def _convert(self, target: str) -> None:
        if target != self._type:
            self._stage("convert", target, type=target)

    def _binary(self, node: Node, layer: Binary, swapped: bool) -> None:
        (own, other), result = node.inputs[:: -1 if swapped else 1], node.output
        operation = node.operation or node.type
        clamp = layer.clamp if isinstance(layer, ElementwiseBinary) else UNCLAMPED
        alike = own.quantization == other.quantization == result.quantization and clamp == UNCLAMPED
        if flag := self.parameters.flag(self._named("flags"), node):
            divisor = self._earlier[own] if swapped else self.operand("divisor", other)
            zero = self._integer("zero", node.inputs[1].quantization.zero_point)
            self._stage("check_divisor", self._type, divisor=divisor, zero=zero, flag=flag)
        if own.quantized and operation in ("Add", "Sub", "Mul"):
            self._quantized_arithmetic(node, swapped, clamp)
        elif own.quantized and not (alike and operation in ("Maximum", "Minimum")):
            # The other operand picks the row: it is often a constant, whose few rows then stay in cache.
            table = self.parameters.read(self._named("table"), layer.table(node) if swapped else layer.table(node).T)
            self._combine("Pair", other)
            self._stage("look_up_pair", "int", table=table)
        elif isinstance(layer, Comparison):
            self._stage("compare", "int", operation=operation, other=self.operand("other", other), swapped=swapped)
        else:
            self._combine(operation, other, swapped)
            if self._type == "float":
                self.clamp(clamp)
            elif clamp != UNCLAMPED:
                for limiter, limit in zip(("Maximum", "Minimum"), clamp, strict=True):
                    self._combine(limiter, convert(np.array(limit), result.dtype), name="limit")

    def _combine(self, operation: str, other: Tensor | Array, swapped: bool = False, name: str = "other") -> None:
        operand = self.operand(name, other)
        self._stage("binary", self._type, operation=operation, other=operand, swapped=swapped, type=self._type)

    def _quantized_arithmetic(self, node: Node, swapped: bool, clamp: Clamp) -> None:
        own, other = node.inputs[:: -1 if swapped else 1]
        fields: dict[str, Any] = {"other": self.operand("other", other)}
        steps = 256**own.dtype.itemsize
        fields["own_zero"] = self._integer("own_zero", own.quantization.zero_point)
        fields["other_zero"] = self._integer("other_zero", other.quantization.zero_point)
        if node.operation == "Mul":
            scale = product_scale(node.inputs[0], node.inputs[1], node.output)
            self._stage("quantized_product", "int", **fields)
            largest = steps**2
        else:
            own_scale, other_scale, scale = addition_scales(own, other, node.output)
            for name, factor in (("own", own_scale), ("other", other_scale)):  # one of them is a half: only a shift
                fields[f"{name}_scale"] = None if factor == 0.5 else self._scale(f"{name}_", *fixed_point(factor))
            headroom = ADDITION_HEADROOM[own.dtype.itemsize]
            fields |= {"headroom": headroom, "of_bytes": steps == 256 and not self.parameters.context.target.serial}
            self._stage("quantized_sum", "int", operation=node.operation, swapped=swapped, **fields)
            largest = steps << headroom
        if not self._climb(np.array([scale]), (np.array([-largest]), np.array([largest])), node.output, clamp):
            self.rescale(*fixed_point(scale))
            self.saturate(node.output, clamp)

    def _where(self, node: Node, position: int) -> None:
        operands = [
            None if index == position else self.operand(name, tensor)
            for index, (name, tensor) in enumerate(zip(("condition", "chosen", "other"), node.inputs, strict=True))
        ]
        self._stage("where", working_type(node.output), operands=operands, type=working_type(node.output))

    def _normalize(self, node: Node, layer: BatchNormalization) -> None:
        mean, variance, beta, gamma = (dequantize(tensor.constant, tensor) for tensor in node.inputs[1:])
        self._dequantize(node.inputs[0])
        self._combine("Sub", mean, name="mean")
        self._combine("Mul", layer.factors(variance, gamma), name="factor")
        self._combine("Add", beta, name="beta")
        self.quantize(node.output)

    def _scale(self, prefix: str, multiplier: Array, exponent: Array) -> dict[str, Operand | Earlier | Parameter]:
        parts = {"multiplier": multiplier, "right": np.maximum(-exponent, 0)}
        if np.any(exponent > 0):
            parts["left"] = np.maximum(exponent, 0)
        if np.ptp(multiplier) or np.ptp(exponent):
            return {name: self.operand(prefix + name, part.astype(np.int32)) for name, part in parts.items()}
        return {name: self._integer(prefix + name, np.ravel(part)[0]) for name, part in parts.items()}

    def _stage(self, kind: str, type: str, /, **fields: Any) -> None:
        self.stages.append(Stage(kind, type, fields))

    def _named(self, name: str) -> str:
        return f"{name}{len(self.stages) + 1}"

    def _integer(self, name: str, value: Any) -> Parameter:
        return self.parameters.integer(self._named(name), value)

    def _real(self, name: str, value: float) -> Parameter:
        return self.parameters.real(self._named(name), value)


def working_type(tensor: Tensor) -> str:
    """The type in which an epilogue computes with a tensor's stored values."""
    return "float" if tensor.dtype.kind == "f" else "long" if tensor.dtype.itemsize == 8 else "int"


def widest_split(shape: Shape, operands: Sequence[Tensor | Array], runs: Sequence[int]) -> int:
    """The first axis from which vectors can span the rest, within all `runs`: each operand is whole or broadcast."""
    shapes = [aligned_shape(tensor.shape, shape) for tensor in operands]
    return next(
        axis
        for axis in range(len(shape) + 1)
        if all(known_multiple(run, math.prod(shape[axis:])) for run in runs)
        if all(_is_whole_or_one(other, shape, axis) for other in shapes)
    )


def _is_whole_or_one(operand: Shape, result: Shape, split: int) -> bool:
    return known_alike(operand[split:], result[split:]) or known_equal(math.prod(operand[split:]), 1)
