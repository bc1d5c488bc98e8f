"""Random graphs with open sizes equal ONNX Runtime, and a plan for just one size."""

import pytest

from armnn_cl.ir.guards import Trace
from armnn_cl.placement.targets import target_names
from tests.random_sizes import problems_of, target_of


def test_random_graphs_on_the_reference():
    assert not [line for seed in range(20) for line in problems_of(seed, "CpuRef", fixed_plans=7)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(target_names())), ids=target_of)
def test_random_graphs_on_each_target(seed):
    assert not list(problems_of(seed, target_of(seed)))


def test_a_missing_guard_is_noticed(monkeypatch):
    decide = Trace.is_not_negative
    monkeypatch.setattr(Trace, "is_not_negative", lambda self, terms, value: decide(Trace(), terms, value))
    assert any(", by ONNX Runtime: " in line for seed in range(100) for line in problems_of(seed, "CpuRef"))
