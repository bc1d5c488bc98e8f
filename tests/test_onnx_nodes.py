"""The onnx package's own node cases: each passes or is refused, and none gives a wrong value."""

from tests.onnx_nodes import node_cases, outcome

LEAST_SHARE = 1400 / 2143  # older onnx packages have fewer cases
GPU_SAMPLE = 40  # one case in so many, since each is a program to compile


def failures(outcomes):
    return {name: why[:200] for name, (result, why) in outcomes.items() if result == "failed"}


def test_on_the_reference_and_a_sample_on_the_gpu():
    outcomes = {case.name: outcome(case, backends=["CpuRef"]) for case in node_cases()}
    assert not failures(outcomes)
    passed = [case for case in node_cases() if outcomes[case.name][0] == "passed"]
    assert len(passed) >= LEAST_SHARE * len(outcomes)
    sample = {case.name: outcome(case) for case in passed[::GPU_SAMPLE]}
    assert not failures(sample)
    assert {result for result, _ in sample.values()} == {"passed"}
