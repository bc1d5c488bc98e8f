"""Branches and loops. A branch is inlined, and so is a loop of a few turns. Any other loop's body is a stage."""

from collections.abc import Sequence

import numpy as np

from armnn_cl import layers
from armnn_cl.errors import UnsupportedError
from armnn_cl.importers.loops import Gathered, LoopHead, Sliced
from armnn_cl.importers.onnx.file import GraphRecord, NodeRecord
from armnn_cl.importers.onnx.operator import Expansion, Operator, Repetition, Results, converts, graph_of
from armnn_cl.importers.onnx.sequence import TensorSequence
from armnn_cl.importers.refusal import NotUnderstoodError
from armnn_cl.importers.staging import likely_counts
from armnn_cl.ir.graph import require
from armnn_cl.ir.limits import MAX_SEQUENCE_TURNS, MAX_WRITTEN_TURNS
from armnn_cl.ir.sizes import is_open
from armnn_cl.ir.tensor import Tensor, TensorInfo
from armnn_cl.layers.geometry import checked_axis


def _graph(graph: GraphRecord | None, name: str) -> GraphRecord:
    require(isinstance(graph, GraphRecord), f"it has no {name}")
    assert graph is not None
    return graph


def _is_true(operator: Operator, index: int, guess: bool) -> bool:
    require(operator[index].size == 1, f"its condition has the shape {operator[index].shape}; must be one value")
    return bool(operator.value(index, guess, not guess).item())


def _numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"#{stem}{index}" for index in range(count))


def _node(
    operator: Operator, kind: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: object
) -> NodeRecord:
    return NodeRecord(kind, kind.lstrip("#"), tuple(inputs), tuple(outputs), attributes, operator.opset)


@converts("If")
def _if(
    operator: Operator, *, then_branch: GraphRecord | None = None, else_branch: GraphRecord | None = None
) -> Results:
    return Expansion(_graph(then_branch if _is_true(operator, 0, True) else else_branch, "branch"), named=False)


@converts("#Call")
def _call(operator: Operator, *, body: GraphRecord | None = None) -> Results:
    return Expansion(_graph(body, "body"), operator.inputs, named=False)


@converts("#Truncate")
def _truncate(operator: Operator, *, axis: int = 0) -> Results:
    (count,) = operator.sizes(1, *likely_counts(operator[0].shape[axis]))
    return operator.add(layers.Truncate(count=count, axis=axis), operator[0])


@converts("Loop")
def _loop(operator: Operator, *, body: GraphRecord | None = None) -> Results:
    """A sequence needs a constant length, so a loop that carries one is written out: at once, or turn by turn."""
    body = _graph(body, "body")
    carried, scanned = len(body.inputs) - 2, len(body.outputs) - len(body.inputs) + 1
    values = [operator[index] for index in range(2, len(operator.inputs))]
    require(scanned >= 0 and len(values) == carried, "its body does not fit its inputs")
    require(not operator.has(0) or operator[0].size == 1, "its count must be one value")
    count, condition = (operator[index] if operator.has(index) else None for index in range(2))
    is_counted, is_known = _keeps_condition(body), condition is None or condition.value is not None
    if is_known and condition and not _is_true(operator, 1, guess=True):
        return _turn(operator, body=body)
    if count and count.value is not None:
        turns = operator.integers(0)[0]
        is_short = turns <= 0 or (is_counted and is_known and (_are_few(operator, turns) or _indexes_sequence(body)))
    else:
        require(
            count or not (is_counted and is_known), "it has no count, and its condition never changes, so it never ends"
        )
        is_short = False
    if not is_short and not _has_sequence(values):
        gathered = [Gathered(0, False, _declared(body, name)) for name in body.outputs[1 + carried :]]
        return Repetition(LoopHead(operator.name, values, condition, count, gathered=gathered), body)
    if not is_short and not (is_counted and (condition is None or _is_true(operator, 1, guess=True))):
        return _turn(operator, body=body)
    turns = max(operator.integers(0)[0], 0)
    operator.unroll(turns, len(body.nodes) + 2)
    sources = [[operator.constant(turn, np.int64), operator.constant(True)] for turn in range(turns)]
    return _written_out(operator, body, values, sources, [(0, 0)] * scanned, is_loop=True)


def _are_few(operator: Operator, turns: int) -> bool:
    return not is_open(turns) and operator.repeats * turns <= MAX_WRITTEN_TURNS


def _has_sequence(values: Sequence[Tensor]) -> bool:
    return any(isinstance(value, TensorSequence) for value in values)


def _indexes_sequence(body: GraphRecord) -> bool:
    """Return whether a body picks from a sequence around it, for which each position needs a plan of its own."""
    return any(x.operator == "SequenceAt" and not body.captured.isdisjoint(x.inputs[:1]) for x in body.nodes)


def _declared(body: GraphRecord, name: str) -> TensorInfo | None:
    return info if isinstance(info := body.declared.get(name), TensorInfo) else None


def _keeps_condition(body: GraphRecord) -> bool:
    """Whether a loop's body hands its condition on, or gives a constant true."""
    name = body.outputs[0]
    value: object = getattr(body.constants.get(name), "value", None)
    for node in reversed(body.nodes):
        if node.outputs == (name,) and node.operator == "Identity" and node.inputs:
            name, value = node.inputs[0], getattr(body.constants.get(node.inputs[0]), "value", None)
        elif node.outputs == (name,) and node.operator == "Constant":
            value = node.attributes.get("value")
    return name == body.inputs[1] or (isinstance(value, np.ndarray) and value.size == 1 and bool(value.item()))


@converts("#Turn")
def _turn(operator: Operator, *, body: GraphRecord | None = None, turn: int = 0) -> Results:
    """One turn, then the rest of the loop. After the loop's own inputs come the earlier turns' scan outputs."""
    body = _graph(body, "body")
    carried, scanned = len(body.inputs) - 2, len(body.outputs) - len(body.inputs) + 1
    values = [operator[index] for index in range(2, len(operator.inputs))]
    require(min(carried, scanned) >= 0 and len(values) == carried + turn * scanned, "its body does not fit its inputs")
    counted_out = operator.has(0) and turn >= operator.integers(0)[0]
    if counted_out or (operator.has(1) and not _is_true(operator, 1, guess=not turn)):
        histories = [values[carried + index :: scanned] for index in range(scanned)]
        names = body.outputs[1 + carried :]
        return [
            *values[:carried],
            *(_stacked(operator, x, body.declared.get(y)) for x, y in zip(histories, names, strict=True)),
        ]

    if turn >= MAX_SEQUENCE_TURNS:
        raise UnsupportedError(f"the loop {operator.name!r} goes on after {turn} turns, the limit with a sequence")
    limit = ["#limit"] * operator.has(0)
    old, new, results = (
        _numbered("old", len(values)),
        _numbered("new", carried + scanned),
        _numbered("out", carried + scanned),
    )
    call = _node(operator, "#Call", ["#turn", "#going", *old[:carried]], ["#again", *new], body=body)
    # Without a condition to start with, the body's is ignored only by the standard's letter: runtimes obey it.
    inputs = [*(limit or [""]), "#again", *new[:carried], *old[carried:], *new[carried:]]
    rest = _node(operator, "#Turn", inputs, results, body=body, turn=turn + 1)
    start = [operator.constant(turn, np.int64), operator.constant(True), *operator.inputs[: len(limit)], *values]
    return Expansion(graph_of(["#turn", "#going", *limit, *old], results, call, rest), start)


def _stacked(operator: Operator, parts: Sequence[Tensor], declared: TensorInfo | str | None, axis: int = 0) -> Tensor:
    if parts:
        return operator.add(layers.Stack(axis=axis), *parts)
    if not isinstance(declared, TensorInfo):
        raise NotUnderstoodError("it makes no turn, and does not declare its scan outputs")
    shape = [size or 0 for size in declared.shape]
    require(-len(shape) - 1 <= axis <= len(shape), f"axis {axis} cannot be added to the shape {tuple(shape)}")
    return operator.constant(np.moveaxis(np.empty((0, *shape), declared.dtype), 0, axis))


@converts("#Stack")
def _stack(operator: Operator, *, axis: int = 0, declared: TensorInfo | str | None = None) -> Results:
    return _stacked(operator, operator.present, declared, axis)


@converts("Scan")
def _scan(
    operator: Operator,
    *,
    body: GraphRecord | None = None,
    num_scan_inputs: int = 0,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Results:
    if operator.opset < 9:
        raise NotUnderstoodError("before opset 9 it has batches and sequence lengths")
    body = _graph(body, "body")
    carried = len(operator.inputs) - num_scan_inputs
    scanned = len(body.outputs) - carried
    require(num_scan_inputs > 0 and min(carried, scanned) >= 0, "its body does not fit its inputs")
    directions = {*scan_input_directions, *scan_output_directions}
    require(directions <= {0, 1}, f"it has the directions {sorted(directions)}; each must be 0 or 1")
    scans = [(operator[carried + index], _entry(scan_input_axes, index)) for index in range(num_scan_inputs)]
    turns, *others = (tensor.shape[checked_axis(axis, tensor)] for tensor, axis in scans)
    require(all(length == turns for length in others), "its scan inputs differ in length")
    outputs = [(_entry(scan_output_axes, index), _entry(scan_output_directions, index)) for index in range(scanned)]
    values, backwards = (
        [operator[index] for index in range(carried)],
        [_entry(scan_input_directions, x) for x in range(len(scans))],
    )
    if not _are_few(operator, turns) and not _has_sequence(operator.present):
        sliced = [
            Sliced(x, checked_axis(axis, x), bool(back)) for (x, axis), back in zip(scans, backwards, strict=True)
        ]
        pairs = zip(outputs, body.outputs[carried:], strict=True)
        gathered = [Gathered(axis, bool(back), _declared(body, name)) for (axis, back), name in pairs]
        head = LoopHead(operator.name, values, None, operator.of_numbers([turns], np.int64), sliced, gathered)
        taken, given = _numbered("in", len(operator.inputs)), _numbered("out", len(body.outputs))
        call = _node(operator, "#Call", taken, given, body=body)
        return Repetition(head, graph_of(["#turn", "#going", *taken], ["#going", *given], call))
    operator.unroll(turns, len(body.nodes) + 2 + num_scan_inputs)
    sources = [_slices(operator, *scan)[:: 1 - 2 * back] for scan, back in zip(scans, backwards, strict=True)]
    return _written_out(operator, body, values, list(zip(*sources, strict=True)), outputs)


def _written_out(
    operator: Operator,
    body: GraphRecord,
    values: Sequence[Tensor],
    sources: Sequence[Sequence[Tensor]],
    scanned: Sequence[tuple[int, int]],
    is_loop: bool = False,
) -> Expansion:
    """A call of the body for each turn's `sources`. Each scan output has an axis and a direction.

    A Loop's body takes its sources first, not last, and gives a condition before all else.
    """
    turns = range(len(sources))
    operator.unroll(len(turns), (len(body.inputs) + len(body.outputs)) // 16)
    states = [_numbered(f"state{turn}_", len(values)) for turn in range(len(turns) + 1)]
    taken = [_numbered(f"in{turn}_", len(sources[turn])) for turn in turns]
    given = [_numbered(f"out{turn}_", len(scanned)) for turn in turns]
    nodes = []
    for turn in turns:
        inputs = taken[turn] + states[turn] if is_loop else states[turn] + taken[turn]
        outputs = (f"#again{turn}",) * is_loop + states[turn + 1] + given[turn]
        nodes.append(_node(operator, "#Call", inputs, outputs, body=body))
    results = _numbered("all", len(scanned))
    for index, (axis, backwards) in enumerate(scanned):
        parts = [names[index] for names in given][:: 1 - 2 * backwards]
        declared = body.declared.get(body.outputs[is_loop + len(values) + index])
        nodes.append(_node(operator, "#Stack", parts, [results[index]], axis=axis, declared=declared))
    graph = graph_of([*states[0], *(name for names in taken for name in names)], states[-1] + results, *nodes)
    return Expansion(graph, [*values, *(tensor for source in sources for tensor in source)], repeats=len(turns))


def _entry(values: Sequence[int], index: int) -> int:
    return values[index] if index < len(values) else 0


def _slices(operator: Operator, tensor: Tensor, axis: int) -> list[Tensor]:
    axis = checked_axis(axis, tensor)
    if not tensor.shape[axis]:
        return []
    parts = operator.add_all(layers.Splitter(sizes=(1,) * tensor.shape[axis], axis=axis), [tensor])
    return [operator.reshaped(part, (*tensor.shape[:axis], *tensor.shape[axis + 1 :])) for part in parts]
