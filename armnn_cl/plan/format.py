"""The records of a plan: one stage of a model, compiled for one target and for every size that its guards allow.

Tensors, nodes, constants and buffers are known by their index in the plan's lists. Each size is a register of the
plan's `SizeProgram`, even where it is constant.
"""

import math
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from armnn_cl.ir import graph
from armnn_cl.ir.tensor import Array, DataType, Quantization, Shape, TensorInfo
from armnn_cl.plan.sizes import Numbers, Register, SizeProgram

Sides = tuple[int, int]
Argument = tuple[Literal["buffer", "constant", "image", "scalar", "turn"], int]
Arithmetic = Literal["float32", "float16", "int8"]  # the type of a kernel's products; widened values count as float32


class Record(Struct, frozen=True, array_like=True):
    """The base of the records, which are stored as MessagePack arrays."""


class Constant(Record, frozen=True):
    """An array that is stored apart from the plan, under the digest of its bytes, so that plans share it."""

    digest: str
    dtype: str
    shape: Shape

    @property
    def nbytes(self) -> int:
        """The size of its contents."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class SmallArray(Record, frozen=True):
    """An array that is stored within the plan."""

    dtype: str
    shape: Shape
    contents: bytes

    @classmethod
    def of(cls, array: Array) -> "SmallArray":
        """Return the record of an array."""
        return cls(array.dtype.name, array.shape, array.tobytes())

    def array(self) -> Array:
        """Return the array, which is read-only."""
        return np.frombuffer(self.contents, self.dtype).reshape(self.shape)


class Kind(Record, frozen=True):
    """A tensor's data type and quantization."""

    data_type: str
    quantization: tuple[tuple[float, ...], tuple[int, ...], int | None] | None

    @classmethod
    def of(cls, info: TensorInfo) -> "Kind":
        """Return the kind of a tensor."""
        own = info.quantization
        return cls(info.data_type.name, (own.scales, own.zero_points, own.axis) if own else None)

    def info(self, shape: tuple[int | None, ...], names: tuple[str | None, ...] = ()) -> TensorInfo:
        """Return the description of a tensor of this kind."""
        quantization = Quantization(*self.quantization) if self.quantization else None
        return TensorInfo(shape, DataType[self.data_type], quantization, names)


class Storage(Record, frozen=True):
    """Where a tensor lies on the device. A `part` of a concatenation has its start, run and pitch in the buffer.

    A cache that grows is stored as if its axis `outermost` were the first.
    """

    buffer: int
    dtype: str
    part: tuple[Register, Register, Register] | None
    outermost: int


class Packing(Record, frozen=True):
    """What makes a `Packed` array of a constant's codes. `scales` and `zeros` are constants too."""

    bits: int
    signed: bool
    blocks: Shape
    scales: int
    zeros: int
    levels: tuple[float, ...]


class Tensor(Record, frozen=True):
    """A tensor. A constant has a `value` only if the host reads it: kernels have theirs in their own layout."""

    name: str
    shape: tuple[Register, ...]
    kind: Kind
    is_open: bool
    value: int | None
    storage: Storage | None
    packing: Packing | None = None


class Node(Record, frozen=True):
    """A layer with its tensors, and where it runs. `plan/layers.py` says how the fields are written."""

    name: str
    layer: str
    fields: dict[str, Any]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    is_open: bool
    has_open_fields: bool
    backend: str | None
    reasons: tuple[str, ...]


class Launch(Record, frozen=True):
    """A kernel with its arguments and sizes. Unless the group is `fixed`, any smaller one is as right.

    An argument is a buffer, a constant (also as an image), a register with a scalar's 32 bits, or the loop's turn.
    A launch with no work-items is left out. `flops` is its useful arithmetic, `moved_bytes` counts what it reads and
    writes once each, and `work` is the rough effort by which a long launch is cut into parts.
    """

    kernel: int
    arguments: list[Argument]
    items: tuple[Register, Register]
    group: Sides
    fixed: bool
    work: Register
    flops: Register
    moved_bytes: Register
    arithmetic: Arithmetic

    def ranges(self, numbers: Numbers, group: Sides, most_work: int) -> list[tuple[Sides, Sides]]:
        """Return the offset and size of each part in which the launch is started at these sizes."""
        return cut_into_parts((numbers[self.items[0]], numbers[self.items[1]]), group, numbers[self.work], most_work)


class Step(Record, frozen=True):
    """Nodes that run as one. Its `launches` run once, and then those of its `loop` run `turns` times."""

    nodes: tuple[int, ...]
    tensors: tuple[int, ...]  # those that it reads from buffers or stores
    copies: list[tuple[int, int]]  # one of those, and a tensor within a concatenation that has the same elements
    moved_bytes: Register
    label: str  # of the candidate that it takes
    launches: list[Launch]
    loop: list[Launch]
    turns: Register
    tuning_key: str | None  # if it has other candidates, and the plan was compiled for the tuner
    offered: list[str]


class Cache(Record, frozen=True):
    """An import whose buffer each run provides. Unless it is only read, the `present` is made in that same buffer.

    One that is updated and not extended has three more buffers, for its `twin`: that of the latest value, the list of
    stale rows, and the list of written ones.
    """

    past: int
    present: int | None
    buffer: int
    outermost: int
    twin: tuple[int, int, int] | None


class Segment(Record, frozen=True):
    """Nodes that run on one backend without a break. `flags` has the error for each word that its kernels may set."""

    backend: str
    nodes: tuple[int, ...]
    imports: tuple[int, ...]
    exports: tuple[int, ...]
    steps: list[Step]
    flags: dict[int, str]
    caches: list[Cache]


class Kernel(Record, frozen=True):
    """A kernel's name, which stands for its text. A `portable` one is built without the device's extensions."""

    name: str
    source: str
    portable: bool


class State(Record, frozen=True):
    """A value that is kept between runs: its first value, and its tensors at the start and the end of the stage."""

    initial: int
    current: int
    next: int


class Loop(Record, frozen=True):
    """The fields of the IR's `Loop`, and its count as a size unless data decides it."""

    name: str
    carried: list[str]
    condition: str
    count: str | None
    turn: str
    sliced: list[graph.Walk]
    gathered: list[graph.Walk]
    declared: dict[str, tuple[Kind, tuple[int | None, ...]]]
    known_count: Register | None

    @classmethod
    def of(cls, loop: graph.Loop, known_count: Register | None) -> "Loop":
        """Return the record of a loop."""
        declared = {name: (Kind.of(info), info.shape) for name, info in loop.declared.items()}
        walks = list(loop.sliced), list(loop.gathered)
        return cls(loop.name, list(loop.carried), loop.condition, loop.count, loop.turn, *walks, declared, known_count)

    def described(self) -> graph.Loop:
        """Return the loop."""
        declared = {name: kind.info(shape) for name, (kind, shape) in self.declared.items()}
        walks = self.sliced, self.gathered
        return graph.Loop(self.name, self.carried, self.condition, self.count, self.turn, *walks, declared)

    def has_fixed_count(self, sizes: SizeProgram) -> bool:
        """Return whether the count is the same in every run."""
        return self.known_count is not None and not sizes.is_open(self.known_count)


class Continuation(Record, frozen=True):
    """The outputs whose shapes and whose values select the next stage, and likely values, the likeliest first."""

    observed: list[str]
    deciding: list[str]
    guesses: list[dict[str, SmallArray]]
    loop: Loop | None


class Plan(Record, frozen=True):
    """Everything that the runtime and the reports need of a stage."""

    sizes: SizeProgram
    constants: list[Constant]
    tensors: list[Tensor]
    nodes: list[Node]
    inputs: dict[str, int]
    resident_inputs: tuple[int, ...]  # in a loop they have buffers of their own, so a value is uploaded only once
    outputs: dict[str, int]
    states: dict[str, State]
    size_nodes: list[int]  # these depend only on sizes, so the host computes them once for each new size
    segments: list[Segment]
    continuation: Continuation | None
    kernels: list[Kernel]
    joined_source: str | None  # on a CPU runtime, the one kernel that runs all launches
    buffers: list[Register]  # the size of each, in bytes
    flag_tensor: int | None
    faults: list[str]  # of the driver, which the choice of kernels works around
    moved: list[int]  # the nodes for which the driver takes no kernel

    @property
    def steps(self) -> list[Step]:
        """The steps of all segments, in the order in which they run."""
        return [step for segment in self.segments for step in segment.steps]

    @property
    def lent_buffers(self) -> set[int]:
        """The buffers that each run provides, since they belong to caches."""
        return {x for segment in self.segments for cache in segment.caches for x in (cache.buffer, *(cache.twin or ()))}

    def shape(self, tensor: int, numbers: Numbers) -> Shape:
        """Return a tensor's shape."""
        return tuple([numbers[register] for register in self.tensors[tensor].shape])

    def kernel_names(self, step: Step) -> str:
        """Return what reports call a step's kernels."""
        return "+".join(kernel.name for kernel in self.kernels_of(step)) or step.label

    def kernels_of(self, step: Step) -> list[Kernel]:
        """Return a step's distinct kernels."""
        return [self.kernels[number] for number in dict.fromkeys(x.kernel for x in (*step.launches, *step.loop))]


def shrunk(group: Sides, size: int) -> Sides:
    """Return a work-group with its longer side halved until it has at most `size` work-items."""
    across, down = group
    while across * down > max(size, 1):
        across, down = (across // 2, down) if across > down else (across, down // 2)
    return across, down


def cut_into_parts(items: Sides, group: Sides, work: int, most_work: int) -> list[tuple[Sides, Sides]]:
    """Return the offset and size of each part: whole groups, and none so long that a watchdog would end it."""
    counts = [-(-items[0] // group[0]), -(-items[1] // group[1])]
    axis, parts = int(counts[1] >= counts[0]), []
    share = max(counts[axis] * most_work // max(work, 1), 1)
    for start in range(0, counts[axis] if min(counts) > 0 else 0, share):
        offset, size = [0, 0], list(counts)
        offset[axis], size[axis] = start, min(share, counts[axis] - start)
        parts.append(((offset[0] * group[0], offset[1] * group[1]), (size[0] * group[0], size[1] * group[1])))
    return parts
