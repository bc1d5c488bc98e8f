"""Converters for branches, loops and composites. What constants decide is inlined, to reach the GPU."""

from collections.abc import Sequence

from armnn_cl import layers
from armnn_cl.errors import ModelError
from armnn_cl.importers.tflite.operator import NotUnderstoodError, Operator, Results, converts
from armnn_cl.importers.tflite.views import relabelled
from armnn_cl.ir.graph import Layer, Network, budget_of, require, with_budget
from armnn_cl.ir.limits import MAX_UNROLLED_OPERATORS
from armnn_cl.ir.tensor import Tensor
from armnn_cl.passes import rewrite


def _inner(operator: Operator, subgraph: int, inputs: Sequence[Tensor], fixed: Sequence[bool]) -> Network:
    """A subgraph as a network of its own. A `fixed` input that is a constant is one inside too, and can fold."""
    network = with_budget(budget_of(operator.network))
    own = [network.input(str(index), tensor.info) for index, tensor in enumerate(inputs)]
    seen = [
        outer if same and outer.value is not None else inner
        for outer, inner, same in zip(inputs, own, fixed, strict=True)
    ]
    for index, tensor in enumerate(operator.caller.call(subgraph, seen, network)):
        network.output(str(index), tensor)
    return rewrite(network)


def _add(operator: Operator, layer: Layer, inputs: Sequence[Tensor]) -> Results:
    try:
        return operator.add(layer, *inputs)
    except ModelError as error:
        raise NotUnderstoodError(f"the shapes of its results depend on data: {error}") from None


def _decided(condition: Results) -> bool | None:
    require(len(condition) == 1 and condition[0].size == 1, "its condition must be one value")
    return None if condition[0].value is None else bool(condition[0].constant.item())


@converts("IF")
def _if(operator: Operator, *, then_subgraph_index: int = 0, else_subgraph_index: int = 0) -> Results:
    values, taken = operator.present[1:], _decided([operator[0]])
    if taken is not None:
        return operator.caller.call(then_subgraph_index if taken else else_subgraph_index, values, operator.network)
    first, second = (
        _inner(operator, index, values, [True] * len(values)) for index in (then_subgraph_index, else_subgraph_index)
    )
    return _add(operator, layers.If(then_branch=first, else_branch=second), operator.present)


@converts("WHILE")
def _while(operator: Operator, *, cond_subgraph_index: int = 0, body_subgraph_index: int = 0) -> Results:
    values: Results = operator.present
    while budget_of(operator.network).operators < MAX_UNROLLED_OPERATORS:
        going = _decided(operator.caller.call(cond_subgraph_index, values, operator.network))
        if going is None:
            break
        if not going:
            return values
        values = operator.caller.call(body_subgraph_index, values, operator.network)

    trial = _inner(operator, body_subgraph_index, values, [False] * len(values))
    require(len(trial.outputs) == len(values), f"its body gives {len(trial.outputs)} values for {len(values)}")
    unchanged = [trial.outputs[name] is tensor for name, tensor in trial.inputs.items()]
    condition, body = (
        _inner(operator, index, values, unchanged) for index in (cond_subgraph_index, body_subgraph_index)
    )
    return _add(operator, layers.While(condition=condition, body=body), values)


@converts("STABLEHLO_COMPOSITE")
def _composite(operator: Operator, *, decomposition_subgraph_index: int = 0) -> Results:
    """A composite means what its decomposition computes. Its name and attributes are only hints for accelerators."""
    results = operator.caller.call(decomposition_subgraph_index, operator.present, operator.network)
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
