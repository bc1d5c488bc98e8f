"""Ends a stage in front of a loop, in any format. The body and the rest of the model become stages of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armnn_cl.ir.graph import Continuation, Loop, Network, Walk, require
from armnn_cl.ir.tensor import Tensor, TensorInfo, describe


class Sliced(NamedTuple):
    """A tensor of which each turn gets one slice, without the axis."""

    tensor: Tensor
    axis: int
    backwards: bool


class Gathered(NamedTuple):
    """A result of each turn, which is stacked along a new axis. `declared` describes it if there is no turn."""

    axis: int
    backwards: bool
    declared: TensorInfo | None


@dataclass(frozen=True)
class LoopHead:
    """How a loop starts. It goes on while its condition is true and it has made fewer turns than its count."""

    name: str
    carried: Sequence[Tensor]  # their shapes may change from turn to turn, but not their types
    condition: Tensor | None = None  # for the first turn; the body gives it for each further one
    count: Tensor | None = None
    sliced: Sequence[Sliced] = ()  # these need a count
    gathered: Sequence[Gathered] = ()


@dataclass(frozen=True)
class Body:
    """What a turn starts with. Its last stage has no continuation, and gives the outputs that `results` names."""

    turn: Tensor  # how many came before, as an int64 scalar
    carried: Sequence[Tensor]
    slices: Sequence[Tensor]
    results: Sequence[str]  # the next condition, the next carried values, and then what is gathered


Passed = Mapping[Tensor, Tensor]  # what each live tensor that is no constant has become in a later stage


def end_before_loop(
    network: Network,
    head: LoopHead,
    live: Iterable[Tensor],
    rewrite: Callable[[Network], Network],
    convert_body: Callable[[Network, Passed, Body], Network],
    convert_rest: Callable[[Network, Passed, Sequence[Tensor]], Network],
) -> Network:
    """Return `network` as a finished stage. `live` are the tensors that the body or the rest read from it.

    The two functions convert into a new network and return its stage, which may end early like any other. Each may be
    called many times. The rest gets the last carried values, and then the gathered ones.
    """
    for role, tensor in (("condition", head.condition), ("count", head.count)):
        if tensor is not None:
            require(tensor.size == 1, f"{head.name!r}: its {role} has the shape {tensor.shape}; must be one value")
    require(head.count is None or head.count.dtype.kind in "iu", f"{head.name!r}: its count must be an integer")

    def output(tensor: Tensor) -> str:
        network.outputs[name := f"{len(network.outputs)}:{tensor.name}"] = tensor
        return name

    names = {tensor: output(tensor) for tensor in dict.fromkeys(live) if tensor.value is None}
    gathered = {f"gathered{index}:{head.name}": x for index, x in enumerate(head.gathered)}
    loop = Loop(
        name=head.name,
        carried=[output(tensor) for tensor in head.carried],
        condition=output(head.condition or Tensor("condition", describe((), np.dtype(bool)), np.array(True))),
        count=output(head.count) if head.count else None,
        turn=f"turn:{head.name}",
        sliced=[Walk(output(x.tensor), x.axis, x.backwards) for x in head.sliced],
        gathered=[Walk(name, x.axis, x.backwards) for name, x in gathered.items()],
        declared={name: x.declared for name, x in gathered.items() if x.declared},
    )

    def resume(later: Network, tensors: Mapping[str, Tensor]) -> Network:
        passed, carried = {old: tensors[name] for old, name in names.items()}, [tensors[x] for x in loop.carried]
        if loop.turn not in tensors:
            return convert_rest(later, passed, [*carried, *(tensors[name] for name in gathered)])
        slices, results = [tensors[walk.name] for walk in loop.sliced], [loop.condition, *loop.carried, *gathered]
        return convert_body(later, passed, Body(tensors[loop.turn], carried, slices, results))

    stage = rewrite(network)
    stage.continuation = Continuation(dict.fromkeys(loop.carried), [], [{}], resume, loop)
    return stage
