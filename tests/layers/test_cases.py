"""The table of cases, on each backend and on targets of each kind, against LiteRT."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.cases import CASES, FAMILIES
from tests.helpers.harness import check_cases, choose_candidates, draw_model, gpu_cases, in_rotation


@pytest.mark.parametrize("case", CASES, ids=str)
@settings(max_examples=25)
@given(seed=st.integers(0, 2**20))
def test_reference(case, seed):
    check_cases(draw_model([case], seed), "CpuRef")


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family)])
@pytest.mark.parametrize(
    ("seed", "target"), [(0, None), (1, "mali-g610"), pytest.param(2, "nvidia", marks=pytest.mark.slow)]
)
def test_kernels(family, seed, target, monkeypatch):
    if target:
        choose_candidates(monkeypatch, in_rotation())
    check_cases(draw_model(gpu_cases(family), seed, draws=1 if target else 2), target=target)


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family, half=True)])
def test_kernels_in_half_precision(family):
    check_cases(draw_model(gpu_cases(family, half=True), seed=3), target="mali-g52", precision="fp16")
