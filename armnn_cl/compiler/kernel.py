"""What a lowering works with: a kernel's parameters, its template, and its launch."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from armnn_cl.compiler.aliases import ConcatAlias
from armnn_cl.compiler.fusion.steps import Part, Step
from armnn_cl.compiler.registry import Registry
from armnn_cl.compiler.rendering import Kernel, Rendered, for_group, render_kernel, size_name
from armnn_cl.ir.graph import Node
from armnn_cl.ir.reals import Real, as_real, float32_bits
from armnn_cl.ir.sizes import ceiling, has_open_length, is_open, known_at_least, known_divisor, known_multiple, typical
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.placement.targets import Target
from armnn_cl.plan.format import Arithmetic, Sides, shrunk

_C_TYPES = {"b1": "uchar", "u1": "uchar", "i1": "char", "i2": "short", "i4": "int", "u4": "uint", "i8": "long"}
_C_TYPES |= {"f2": "half", "f4": "float"}
_MANY_ITEMS = 1 << 16


@dataclass(frozen=True)
class Flag:
    """A word of a plan's buffer of flags, which a kernel sets to make the run raise InputError with the message."""

    buffer: Tensor
    number: int
    message: str


@dataclass(frozen=True)
class Context:
    """What a step's kernels depend on, besides the step."""

    target: Target
    halves: frozenset[Tensor] = frozenset()
    widened: frozenset[Tensor] = frozenset()  # halves that are stored as floats
    aliases: Mapping[Tensor, ConcatAlias] = field(default_factory=dict, repr=False)
    # The rest of what `Aliases` has found.
    stores: Mapping[Tensor, Sequence[Part]] = field(default_factory=dict, repr=False)
    in_place: frozenset[tuple[Tensor, int]] = field(default=frozenset(), repr=False)
    half_arithmetic: bool = False
    # Whether the model has open sizes. It may then have several plans, which must lay their weights out alike.
    shares_weights: bool = False
    # The open extents that `width` has taken to hold a whole vector. With None, it takes none to.
    wide_extents: list[int] | None = field(default=None, repr=False)
    rendered: Rendered = field(default_factory=dict, repr=False)  # a plan's
    flags: Mapping[Node, Flag] = field(default_factory=dict, repr=False)  # of the nodes that can fail at run time

    def stored(self, tensor: Tensor) -> np.dtype[Any]:
        """The type in which a tensor lies on the device."""
        return np.dtype(np.float16 if tensor in self.halves else np.float32 if tensor in self.widened else tensor.dtype)

    def stores_of(self, step: Step) -> Sequence[Part]:
        """Return the tensors in which a step's epilogue stores its result, or ranges of it."""
        return self.stores.get(step.outputs[0]) or [Part(step.outputs[0], 0)]

    def width(self, extent: int) -> int:
        """Return the widest vector that fits into so many elements; `Lowering` covers a shorter open extent."""
        most = self.target.vector_width
        if not is_open(extent):
            return min(most, 1 << extent.bit_length() - 1)
        if known_at_least(extent, most) or known_multiple(extent, most):
            return most
        if self.wide_extents is None:
            return math.gcd(most, known_divisor(extent))
        self.wide_extents.append(extent)
        return most


def divides(width: int, *counts: int) -> bool:
    """Return whether a kernel may rely on these being multiples of the width."""
    return known_divisor(*counts) % width == 0


@dataclass(frozen=True, eq=False)
class Parameter:
    """A kernel's parameter and its argument."""

    name: str
    kind: Literal["read", "write", "image", "scalar"]
    ctype: str
    value: Tensor | Array | int | None  # a scalar's is its 32 bits as an integer, or None for the turn of a loop
    dequantization: "tuple[Parameter, Parameter] | None" = None  # scale and zero point, which each load applies

    @property
    def working_type(self) -> str:
        """The type in which its elements are computed with."""
        if self.ctype in ("float", "half") or self.dequantization:
            return "float"
        return "long" if self.ctype == "long" else "int"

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
        return self._add(name, "scalar", np.dtype(np.int32), value if is_open(value) else int(np.int32(value)))

    def real(self, name: str, value: Any) -> Parameter:
        """Like `integer`, for a float."""
        real = as_real(value)
        bits = float32_bits(real) if isinstance(real, Real) else int(np.float32(real).view(np.int32))
        return self._add(name, "scalar", np.dtype(np.float32), bits)

    def turn(self) -> Parameter:
        """The number, from 0, of the turn that a launch with `turns` is in."""
        return self._add("turn", "scalar", np.dtype(np.int32), None)

    def flag(self, name: str, node: Node) -> str | None:
        """Add the parameters of a node's flag, and return the C expression for its word; or None if it cannot fail."""
        if (flag := self.context.flags.get(node)) is None:
            return None
        self.flags.append(flag)
        return f"{self.write(name, flag.buffer)}[{self.integer(f'{name}_number', flag.number)}]"

    def _add(self, name: str, kind: Any, dtype: np.dtype[Any], value: Tensor | Array | int | None) -> Parameter:
        self.items.append(Parameter(name, kind, _C_TYPES[dtype.str[1:]], value))
        return self.items[-1]


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel with its arguments and sizes. Unless the group is `fixed`, any smaller one is as right.

    `costs.py` fills in the `flops` and `moved_bytes` that a lowering does not declare.
    """

    name: str
    source: str
    parameters: tuple[Parameter, ...]
    items: Sides
    group: Sides
    fixed: bool
    work: int
    flags: tuple[Flag, ...] = ()  # those that it may set
    turns: int | None = None  # a step's last launches may form a loop, which runs so many times
    flops: int | None = None
    moved_bytes: int | None = None
    arithmetic: Arithmetic = "float32"

    def without_values(self) -> "Launch":
        """Return the launch as a description of its kernel, which keeps no weights alive."""
        return replace(self, parameters=tuple(replace(parameter, value=None) for parameter in self.parameters))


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
LOWERINGS: Registry[Lower] = Registry("lowers")  # by the layer of a step's first node
lowers, lowering_of = LOWERINGS.register, LOWERINGS.require


def with_groups(candidates: Sequence[Candidate], target: Target) -> Iterator[Candidate]:
    """The candidates, then the first again in each of the target's other work-groups."""

    def regrouped(group: Sides) -> tuple[Launch, ...]:
        limits = target.limits
        fitted = shrunk((min(group[0], limits.group_sides[0]), min(group[1], limits.group_sides[1])), limits.group_size)
        return tuple(replace(launch, group=fitted) for launch in candidates[0].launches)

    yield from candidates
    for across, down in target.other_groups:
        yield Candidate(f"{candidates[0].label} in {across}x{down}", functools.partial(regrouped, (across, down)))


def with_declared_group(launch: Launch, target: Target) -> Launch:
    """Return the launch with its work-group stated in the source, if that gives the target's kernels more registers."""
    if math.prod(launch.group) > target.declared_group:
        return launch
    name, source = for_group(launch.name, launch.source, launch.group)
    return replace(launch, name=name, source=source, fixed=True)


def generate(
    template: str, parameters: Parameters, items: Sides, work: int, group: Sides | None = None, **fields: object
) -> Launch:
    """Make a kernel, which also takes the parameters of an `epilogue` among the fields.

    Give `group` only if the kernel is written for that work-group. Each open size that the template writes becomes
    one more argument.
    """
    epilogue: Any = fields.get("epilogue")
    context, own = parameters.context, epilogue.parameters if epilogue else parameters

    def render() -> tuple[tuple[Parameter, ...], Kernel]:
        listed = (*parameters.items, *(epilogue.parameters.items if epilogue else ()))
        known = fields | {"parameters": listed, "items": items, "group": group, "serial": context.target.serial}
        return listed, render_kernel(template, context.rendered, known)

    listed, (name, source, sizes) = render()
    if sizes:  # only rendering shows which sizes a kernel reads, and the epilogue's function needs them too
        for number, size in enumerate(sizes):
            own.integer(size_name(number), size)
        listed, (name, source, _) = render()
        del own.items[-len(sizes) :]
    chosen = group or _work_group(*_typical(items, work), context.target)
    flags = (*parameters.flags, *(epilogue.parameters.flags if epilogue else ()))
    return Launch(name, source, listed, items, chosen, group is not None, work, flags)


def _typical(items: Sides, work: int) -> tuple[Sides, int]:
    """Return what a work-group is chosen for. It is the same for all sizes, since some drivers compile for each."""
    across, down = (_MANY_ITEMS if has_open_length(count) else typical(count) for count in items)
    return (across, down), typical(work) * across * down // max(typical(math.prod(items)), 1)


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
    across = side(items[0], min(size // down, limits.group_sides[0]))
    # The lanes that a group leaves of a warp are idle anyway, so it grows along the side that rounds up least.
    while not target.serial and 2 * across * down <= min(target.warp, size):
        sides = limits.group_sides
        larger = [(x, y) for x, y in ((2 * across, down), (across, 2 * down)) if x <= sides[0] and y <= sides[1]]
        if not larger:
            break
        across, down = min(larger, key=lambda group: math.prod(map(ceiling, items, group)))
    return across, down
