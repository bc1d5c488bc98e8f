"""What a lowering works with: a kernel's parameters, its template, and its launch."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from armnn_cl.compiler.aliases import Inlay
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.rendering import SIZES, Rendered, render_kernel
from armnn_cl.ir.graph import Layer, Node
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.placement.targets import Target

Sides = tuple[int, int]

_C_TYPES = {"b1": "uchar", "u1": "uchar", "i1": "char", "i2": "short", "i4": "int", "u4": "uint", "i8": "long"}
_C_TYPES |= {"f2": "half", "f4": "float"}
_FEW_ITEMS, _MANY_ITEMS = 64, 1 << 16


@dataclass(frozen=True)
class Flag:
    """A word of a plan's buffer of flags, which a kernel sets to make the run raise InputError with the message."""

    buffer: Tensor
    number: int
    message: str


@dataclass(frozen=True)
class Context:
    """What a step's kernels depend on, besides the step.

    A `general` kernel reads its sizes from a buffer, and its text is the same for all. It is `ragged` if even the
    extent along which its vectors lie may vary.
    """

    target: Target
    halves: frozenset[Tensor] = frozenset()
    widened: frozenset[Tensor] = frozenset()  # halves that are stored as floats
    inlays: Mapping[Tensor, Inlay] = field(default_factory=dict, repr=False)
    half_arithmetic: bool = False
    general: bool = False
    ragged: bool = False
    lanes: int | None = None  # of a ragged kernel that is made for other sizes than the present
    rendered: Rendered = field(default_factory=dict, repr=False)  # a plan's
    flags: Mapping[Node, Flag] = field(default_factory=dict, repr=False)  # of the nodes that can fail at run time

    def stored(self, tensor: Tensor) -> np.dtype[Any]:
        """The type in which a tensor lies on the device."""
        return np.dtype(np.float16 if tensor in self.halves else np.float32 if tensor in self.widened else tensor.dtype)

    def width(self, extent: int) -> int:
        """The widest vector that fits into so many elements. A ragged kernel has only two forms."""
        if self.ragged:
            return self.lanes or (self.target.vector_width if extent >= self.target.vector_width else 1)
        return min(self.target.vector_width, 1 << extent.bit_length() - 1)

    def divides(self, width: int, *counts: int) -> bool:
        """Whether the kernel may rely on these being multiples of the width."""
        return width == 1 or (not self.ragged and all(count % width == 0 for count in counts))


@dataclass(frozen=True, eq=False)
class Parameter:
    """A kernel's parameter and its argument."""

    name: str
    kind: Literal["read", "write", "image", "scalar"]
    ctype: str
    value: Tensor | Array | np.generic
    dequantization: "tuple[Parameter, Parameter] | None" = None  # scale and zero point, which each load applies

    @property
    def working_type(self) -> str:
        """The type in which its elements are computed with."""
        return "float" if self.ctype in ("float", "half") or self.dequantization else "int"

    @property
    def visible(self) -> tuple[object, ...]:
        """What templates read."""
        return self.name, self.kind, self.ctype, self.dequantization

    def __str__(self) -> str:
        return self.name


@dataclass
class Parameters:
    """Collects a kernel's parameters."""

    context: Context
    items: list[Parameter] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)

    def read(self, name: str, source: Tensor | Array) -> Parameter:
        """A buffer that is only read: a tensor, or data packed for this kernel."""
        if isinstance(source, Tensor) and source.value is None:
            return self._add(name, "read", self.context.stored(source), source)
        data = np.ascontiguousarray(source.value if isinstance(source, Tensor) else source)
        return self._add(name, "read", data.dtype, data)

    def read_real(self, name: str, source: Tensor) -> Parameter:
        """A tensor whose loads give the floats that it stands for."""
        if not source.quantized:
            return self.read(name, source)
        scale = self.real(f"{name}_scale", source.quantization.scale)
        zero_point = self.integer(f"{name}_zero", source.quantization.zero_point)
        self.items[-1] = replace(self.read(name, source), dequantization=(scale, zero_point))
        return self.items[-1]

    def write(self, name: str, tensor: Tensor) -> Parameter:
        """A buffer that is only written."""
        return self._add(name, "write", self.context.stored(tensor), tensor)

    def image(self, name: str, pixels: Array) -> Parameter:
        """A constant image, from an array with the axes (y, x, 4)."""
        return self._add(name, "image", pixels.dtype, np.ascontiguousarray(pixels))

    def integer(self, name: str, value: Any) -> Parameter:
        """A number that reaches the kernel as an argument, so that layers that differ only in it share the source."""
        return self._add(name, "scalar", np.dtype(np.int32), np.int32(value))

    def real(self, name: str, value: Any) -> Parameter:
        """Like `integer`, for a float."""
        return self._add(name, "scalar", np.dtype(np.float32), np.float32(value))

    def flag(self, name: str, node: Node) -> str | None:
        """Add the parameters of a node's flag, and return the C expression for its word; or None if it cannot fail."""
        if (flag := self.context.flags.get(node)) is None:
            return None
        self.flags.append(flag)
        return f"{self.write(name, flag.buffer)}[{self.integer(f'{name}_number', flag.number)}]"

    def _add(self, name: str, kind: Any, dtype: np.dtype[Any], value: Tensor | Array | np.generic) -> Parameter:
        self.items.append(Parameter(name, kind, _C_TYPES[dtype.str[1:]], value))
        return self.items[-1]


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel with its arguments and sizes. Unless the group is `fixed`, any smaller one is as right."""

    name: str
    source: str
    parameters: tuple[Parameter, ...]
    items: Sides
    group: Sides
    fixed: bool
    work: int
    flags: tuple[Flag, ...] = ()  # those that it may set

    def ranges(self, group: Sides, target: Target) -> Iterator[tuple[Sides, Sides]]:
        """(offset, size) of each part: whole groups, and none so long that a watchdog would end it."""
        counts = [ceiling(items, side) for items, side in zip(self.items, group, strict=True)]
        axis = int(counts[1] >= counts[0])
        share = max(counts[axis] * target.launch_work // max(self.work, 1), 1)
        for start in range(0, counts[axis], share):
            offset, size = [0, 0], list(counts)
            offset[axis], size[axis] = start, min(share, counts[axis] - start)
            yield (offset[0] * group[0], offset[1] * group[1]), (size[0] * group[0], size[1] * group[1])


@dataclass(frozen=True)
class Candidate:
    """One way to run a step. Its label is unique among the step's, and tuning files hold it."""

    label: str
    made: tuple[Launch, ...] | Callable[[], tuple[Launch, ...]]

    @functools.cached_property
    def launches(self) -> tuple[Launch, ...]:
        """Its kernels. Those of a step with many candidates are generated only now."""
        return self.made() if callable(self.made) else self.made


Lower = Callable[[Step, Context], Iterator[Candidate]]
LOWERINGS: dict[type[Layer], Lower] = {}


def lowers(*layer_types: type[Layer]) -> Callable[[Lower], Lower]:
    """Register what lowers the steps that start with one of these layers, or with a subclass of one."""

    def register(lower: Lower) -> Lower:
        LOWERINGS.update(dict.fromkeys(layer_types, lower))
        return lower

    return register


def ceiling(count: int, size: int) -> int:
    """How many parts of a size it takes to cover a count."""
    return -(-count // size)


def shrunk(group: Sides, size: int) -> Sides:
    """The group, with its longer side halved until it has at most `size` work-items."""
    across, down = group
    while across * down > max(size, 1):
        across, down = (across // 2, down) if across > down else (across, down // 2)
    return across, down


def with_groups(candidates: Sequence[Candidate], target: Target) -> Iterator[Candidate]:
    """The candidates, then the first again in each of the target's other work-groups."""

    def regrouped(group: Sides) -> tuple[Launch, ...]:
        limits = target.limits
        fitted = shrunk((min(group[0], limits.group_sides[0]), min(group[1], limits.group_sides[1])), limits.group_size)
        return tuple(replace(launch, group=fitted) for launch in candidates[0].launches)

    yield from candidates
    for across, down in target.other_groups:
        yield Candidate(f"{candidates[0].label} in {across}x{down}", functools.partial(regrouped, (across, down)))


def generate(
    template: str, parameters: Parameters, items: Sides, work: int, group: Sides | None = None, **fields: object
) -> Launch:
    """Make a kernel, which also takes the parameters of an `epilogue` among the fields.

    Give `group` only if the kernel is written for that work-group. A template writes each number that may differ
    with the model's input shapes as `sized(number)`, or with a literal's suffix as `sized(number, 'u')`.
    """
    epilogue: Any = fields.get("epilogue")
    context, own = parameters.context, (epilogue.parameters if epilogue else parameters).items
    table = Parameter(SIZES, "read", "int", np.int32(0))  # an epilogue needs it too; rendering gives its value
    if context.general:
        own.insert(0, table)
    listed = (*parameters.items, *(epilogue.parameters.items if epilogue else ()))
    fields |= {"parameters": listed, "items": items, "group": group}
    name, source, sizes = render_kernel(template, context.rendered, context.general, fields)
    if context.general:
        own.remove(table)
        listed = tuple(replace(table, value=np.array(sizes, np.int32)) if x is table else x for x in listed)
    chosen = group or _work_group(*_typical(items, work, context), context.target)
    flags = (*parameters.flags, *(epilogue.parameters.flags if epilogue else ()))
    return Launch(name, source, listed, items, chosen, group is not None, work, flags)


def offset_terms(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int | None, int]]:
    """(divisor, modulus, stride) of the terms that turn a flat index into `shape` into an offset by `strides`."""
    runs: list[list[int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size > 1 and runs and runs[-1][1] == size * stride:
            runs[-1] = [runs[-1][0] * size, stride]
        elif size > 1:
            runs.append([size, stride])
    sizes = [size for size, _ in runs]
    return [
        (math.prod(sizes[index + 1 :]), size if index else None, stride)
        for index, (size, stride) in enumerate(runs)
        if stride
    ]


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides of a dense tensor, in elements."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _typical(items: Sides, work: int, context: Context) -> tuple[Sides, int]:
    """What a work-group is chosen for. A general kernel keeps its group, since some drivers compile for each."""
    if not context.general:
        return items, work
    channels = items[0] == 1 or (items[0] < _FEW_ITEMS and not context.ragged)
    typical = (items[0] if channels else _MANY_ITEMS, 1 if items[1] == 1 else _MANY_ITEMS)
    return typical, work * math.prod(typical) // max(math.prod(items), 1)


def _work_group(items: Sides, work: int, target: Target) -> Sides:
    limits = target.limits
    size = min(math.prod(target.group), limits.group_size)
    if target.serial:
        size = min(size, max(target.group_work * math.prod(items) // max(work, 1), 1))

    def side(count: int, most: int) -> int:
        """The longest power of two that leaves at most an eighth of its work-items idle."""
        powers = (1 << exponent for exponent in range(max(most, 1).bit_length()))
        return max(power for power in powers if 7 * ceiling(count, power) * power <= 8 * count)

    across = side(items[0], min(target.group[0], size, limits.group_sides[0]))
    down = side(items[1], min(size // across, limits.group_sides[1]))
    return side(items[0], min(size // down, limits.group_sides[0])), down
