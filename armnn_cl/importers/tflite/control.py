"""Converters for branches, loops and composites. Their subgraphs are inlined, or become stages, to reach the GPU."""

from collections.abc import Callable

from armnn_cl.importers.tflite.operator import Expansion, Operator, Outcome, Repetition, Results, converts
from armnn_cl.importers.tflite.variables import Handle
from armnn_cl.importers.tflite.views import relabelled
from armnn_cl.ir.graph import budget_of, require
from armnn_cl.ir.limits import MAX_UNROLLED_OPERATORS
from armnn_cl.ir.sizes import is_open


def _handed_on(operator: Operator) -> Results:
    return operator.present


@converts("IF")
def _if(operator: Operator, *, then_subgraph_index: int = 0, else_subgraph_index: int = 0) -> Outcome:
    require(operator[0].size == 1, "its condition must be one value")
    taken = then_subgraph_index if operator.numbers(0, "condition", True, False)[0] else else_subgraph_index
    return Expansion(_handed_on, taken, operator.present[1:])


@converts("WHILE")
def _while(operator: Operator, *, cond_subgraph_index: int = 0, body_subgraph_index: int = 0) -> Outcome:
    """A loop is written out for as long as constants decide it, so that its turns fuse and need no wait."""
    count, graphs = len(operator.present), operator.graphs
    require(0 <= body_subgraph_index < len(graphs), f"it cannot call subgraph {body_subgraph_index}")
    body = graphs[body_subgraph_index]
    fits = len(body.inputs) == len(body.outputs) == count == len(operator.declared)
    require(fits, f"its body takes {len(body.inputs)} values and gives {len(body.outputs)}, for its {count}")

    def tested(then: Callable[[Operator], Outcome]) -> Callable[[Operator], Outcome]:
        return lambda step: Expansion(then, cond_subgraph_index, step.present, kept=step.present)

    def turn(step: Operator) -> Outcome:
        return Expansion(tested(_handed_on), body_subgraph_index, step.present)

    def decide(step: Operator) -> Outcome:
        require(len(step.present) == count + 1 and step[0].size == 1, "its condition must be one value")
        condition, *values = step.present
        if condition.value is not None and not condition.constant.item():
            return values
        # A count that follows from an open size looks constant too, but each new size would then be a new plan.
        is_fixed = condition.value is not None and not any(x.numbers or is_open(*x.shape) for x in values)
        if is_fixed and budget_of(step.network).operators < MAX_UNROLLED_OPERATORS:
            return Expansion(tested(decide), body_subgraph_index, values)
        changed = [place for place in range(count) if body.inputs[place] != body.outputs[place]]
        return Repetition(turn, [place for place in changed if not isinstance(values[place], Handle)])

    return tested(decide)(operator)


@converts("STABLEHLO_COMPOSITE")
def _composite(operator: Operator, *, decomposition_subgraph_index: int = 0) -> Outcome:
    """A composite means what its decomposition computes. Its name and attributes are only hints for accelerators."""
    return Expansion(_as_declared, decomposition_subgraph_index, operator.present)


def _as_declared(operator: Operator) -> Results:
    results = operator.present
    types, declared = ([str(x.info.dtype) for x in tensors] for tensors in (results, operator.declared))
    require(types == declared, f"its decomposition gives {types}; must give {declared}")
    return [
        result
        if result.info.quantization == record.info.quantization
        else relabelled(operator, result, result.shape, number)
        for number, (result, record) in enumerate(zip(results, operator.declared, strict=True))
    ]


@converts("DENSIFY")
def _densify(operator: Operator) -> Results:
    """Sparse constants are expanded as the file is read."""
    return [operator[0]]
