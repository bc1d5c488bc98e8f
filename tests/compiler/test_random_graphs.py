"""Whole graphs, where layers are fused and buffers reused."""

import pytest

from armnn_cl.compiler import buffers as memory
from tests.random_graphs import check, target_of

COUNT = 50


@pytest.mark.slow
@pytest.mark.parametrize("target", sorted({target_of(seed) for seed in range(COUNT)}))
def test_random_graphs_match_the_reference(target):
    assert not list(check([seed for seed in range(COUNT) if target_of(seed) == target]))


@pytest.mark.slow
def test_a_buffer_that_is_reused_too_early_is_noticed(monkeypatch):
    take = memory._take
    monkeypatch.setattr(memory, "_take", lambda free, sizes, size: take(free or [*range(len(sizes))][2:], sizes, size))
    assert any(" wrong: " in line for line in check([0]))
