"""The onnx package's own node cases: each passes or is refused, and none gives a wrong value."""

import onnx
import pytest

from tests.helpers.onnx_models import is_older
from tests.onnx_nodes import lowered_outcome, node_cases, opened, outcome

LEAST_SHARE = 1400 / 2143  # older onnx packages have fewer cases
GPU_SAMPLE = 40  # one case in so many, since each is a program to compile
OPEN_SAMPLE = 29
# onnx 1.24 corrected what these expect.
CORRECTED = [
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
]


def test_on_the_reference():
    cases = [case for case in node_cases() if not (is_older(onnx, 1, 24) and case.name in CORRECTED)]
    outcomes = {case.name: outcome(case, backends=["CpuRef"]) for case in cases}
    assert not {name: why[:200] for name, (result, why) in outcomes.items() if result == "failed"}
    assert sum(result == "passed" for result, _ in outcomes.values()) >= LEAST_SHARE * len(outcomes)


@pytest.mark.slow
def test_a_sample_with_every_axis_open():
    sample = [case for case in node_cases()[::OPEN_SAMPLE] if not case.name.endswith("expanded")]
    passing = [case for case in sample if outcome(case, backends=["CpuRef"])[0] == "passed"]
    outcomes = {lowered_outcome(opened(case), ["cpu", "mali-g610"], backends=["CpuRef"]) for case in passing}
    assert outcomes == {("passed", "")}


@pytest.mark.slow
def test_a_sample_on_the_gpu():
    sample = [case for case in node_cases()[::GPU_SAMPLE] if outcome(case, backends=["CpuRef"])[0] == "passed"]
    assert {outcome(case) for case in sample} == {("passed", "")}
