"""Samples for the rows of the rule tables, and their comparison with CpuRef."""

import numpy as np

import armnn_cl
from armnn_cl import DataType, layers
from armnn_cl.ir.graph import choices
from armnn_cl.ir.packed import as_packed
from armnn_cl.placement.rules import table
from armnn_cl.placement.targets import load_target
from tests.helpers.harness import FLOAT_ERROR, HALF_ERROR, difference
from tests.helpers.samples.sampling import SAMPLERS, draw_sample, merged

FAMILIES = sorted({sampler.family for sampler in SAMPLERS.values()})
TRIES = 200


def types_of(family):
    return [name for name, sampler in SAMPLERS.items() if sampler.family == family]


def operations_of(layer_type):
    return choices(getattr(layers, layer_type), "operation") or (None,)


def is_packed(sample):
    return any(as_packed(tensor.value) for tensor in sample.node.inputs)


def row_samples(backend, family):
    """For each row, input type and operation, a node that this very row accepts."""
    target = load_target("generic")
    for layer_type in types_of(family):
        for row in table(backend).get(layer_type, ()):
            for data_type in row.dtypes:
                for number, operation in enumerate(row.operations or operations_of(layer_type)):
                    seeds = ([data_type.value, number, attempt] for attempt in range(TRIES))
                    drawn = (draw_sample(layer_type, data_type, operation, seed) for seed in seeds)
                    found = next((sample for sample in drawn if not list(row.reasons(sample.node, target))), None)
                    assert found, f"no sample of {layer_type} {operation} {data_type} matches {row}"
                    yield found
                    if row.packed and data_type in (DataType.Float32, DataType.Float16):
                        found = next((x for x in drawn if is_packed(x) and not list(row.reasons(x.node, target))), None)
                        assert found, f"no packed sample of {layer_type} {data_type} matches {row}"
                        yield found


def assert_matches_reference(samples, **options):
    network, feed = merged(samples)
    with armnn_cl.Executor(network, ["GpuAcc"], **options) as executor:
        ours = executor.run(feed)
    problems = []
    for name, right in armnn_cl.Executor(network, ["CpuRef"]).run(feed).items():
        node = samples[int(name.partition(".")[0])].node
        steps = SAMPLERS[node.type].steps if node.output.quantized else 0
        halves = any(tensor.dtype == np.float16 for tensor in (*node.inputs, *node.outputs))
        if problem := difference(ours[name], right, steps, HALF_ERROR if halves else FLOAT_ERROR):
            problems.append(f"{node.layer} of {[str(tensor.info) for tensor in node.inputs]}: {problem}")
    assert not problems, "\n".join(problems)
