"""The rule tables promise nothing that the backends do not do."""

import numpy as np
import pytest

import armnn_cl
from armnn_cl import DataType
from armnn_cl.placement.policy import BACKENDS
from armnn_cl.placement.rules import refusals, table
from tests.helpers.harness import choose_candidates, in_rotation
from tests.helpers.rule_rows import FAMILIES, assert_matches_reference, operations_of, row_samples, types_of
from tests.helpers.samples.sampling import SAMPLERS, draw_sample, merged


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
