"""The rule tables promise nothing that the backends do not do."""

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType, layers
from armnn_cl.ir.graph import choices
from armnn_cl.placement.policy import BACKENDS
from armnn_cl.placement.rules import refusals, table
from armnn_cl.placement.targets import load_target
from tests.helpers.harness import FLOAT_ERROR, HALF_ERROR, choose_candidates, difference, in_rotation
from tests.helpers.samples.sampling import SAMPLERS, draw_sample, merged

FAMILIES = sorted({sampler.family for sampler in SAMPLERS.values()})
TRIES = 200


def types_of(family):
    return [name for name, sampler in SAMPLERS.items() if sampler.family == family]


def operations_of(layer_type):
    return choices(getattr(layers, layer_type), "operation") or (None,)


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


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_layer_with_a_row_has_a_sampler(backend):
    assert not table(backend).keys() - SAMPLERS.keys()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_reference_row_runs(family):
    for sample in row_samples("CpuRef", family):
        network, feed = merged([sample])
        outputs = armnn_cl.Executor(network, ["CpuRef"]).run(feed)
        declared = [(tensor.shape, tensor.dtype) for tensor in sample.node.outputs]
        assert [(array.shape, array.dtype) for array in outputs.values()] == declared, sample.node


@pytest.mark.parametrize("family", FAMILIES)
def test_every_gpu_row_matches_the_reference(family):
    if samples := list(row_samples("GpuAcc", family)):
        assert_matches_reference(samples)
    else:
        assert not table("GpuAcc").keys() & types_of(family)


@pytest.mark.parametrize("family", FAMILIES)
def test_drawn_layers_run_or_are_refused_with_a_reason(family, monkeypatch):
    generator, accepted = np.random.default_rng(0), []
    for layer_type in types_of(family):
        for seed, data_type in enumerate(DataType):
            sample = draw_sample(layer_type, data_type, generator.choice(operations_of(layer_type)), seed)
            network = merged([sample])[0]
            for layer in armnn_cl.check(network, ["GpuAcc"], target="mali-g610").layers:
                assert bool(layer.reasons) == (layer.backend is None)
                if layer.backend:
                    assert not refusals("CpuRef", sample.node), "GpuAcc runs what the reference cannot check"
                    accepted.append(sample)
    if accepted:
        choose_candidates(monkeypatch, in_rotation())
        assert_matches_reference(accepted, target="mali-g610")
