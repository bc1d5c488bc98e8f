"""Runs drawn cases here and in LiteRT, and compares."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armnn_cl
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.options import Setup
from armnn_cl.placement.scheduler import place, segment
from armnn_cl.placement.targets import load_target
from tests.helpers.cases.drawing import CASES, Draw

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
FLOAT_ERROR, HALF_ERROR = 1e-5, 5e-3  # relative to a tensor's largest finite value


def shared(path):
    """A file of the public models and inputs, which are not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the folder ../shared, with the public models, is missing")
    return SHARED / path


def unavailable(what):
    """Skip a test that cannot run here. CI must have everything that its machine can."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def litert(contents, feed):
    """The outputs of LiteRT's reference kernels."""
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for tensor in interpreter.get_input_details():
        if tuple(tensor["shape"]) != feed[tensor["name"]].shape:
            interpreter.resize_tensor_input(tensor["index"], feed[tensor["name"]].shape)
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], feed[tensor["name"]])
    interpreter.invoke()
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()}


def difference(ours, right, steps=0, error=FLOAT_ERROR):
    """What is wrong with an array, if anything."""
    if (ours.dtype, ours.shape) != (right.dtype, right.shape):
        return f"is {ours.dtype}{ours.shape}, should be {right.dtype}{right.shape}"
    if right.dtype.kind in "fc":
        allowed = error * np.max(np.abs(right), where=np.isfinite(right), initial=1)
        wrong = ~np.isclose(ours, right, rtol=0, atol=allowed, equal_nan=True)
    else:
        wrong = np.abs(ours.astype(np.int64) - right) > steps
    if wrong.any():
        return f"has {wrong.sum()} of {wrong.size} wrong: {ours[wrong][:4]}, should be {right[wrong][:4]}"
    return None


def assert_same(ours, rights, **tolerance):
    assert list(ours) == list(rights)
    assert not {name: problem for name in rights if (problem := difference(ours[name], rights[name], **tolerance))}


def gpu_cases(family=None, half=False):
    """The cases that GpuAcc runs; with `half`, those that precision="fp16" changes."""
    chosen = [case for case in CASES if case.gpu and family in (None, case.family)]
    return [case for case in chosen if case.half and case.dtype.kind == "f"] if half else chosen


def draw_model(cases, seed, draws=1):
    draw = Draw()
    for case in cases:
        for number in range(draws * case.weight):
            draw.add(case, 100 * seed + number)
    return draw


def check_cases(draw, backend="GpuAcc", **options):
    """Run on one backend, with no fallback, and compare every output. Returns the executor's profile."""
    contents = draw.contents()
    error = HALF_ERROR if options.get("precision") == "fp16" else FLOAT_ERROR
    with armnn_cl.Executor(contents, [backend], **options) as executor:
        ours = executor.run(draw.feed)
        profile = executor.profile(draw.feed, runs=1) if backend == "GpuAcc" else None
    problems = [
        f"{case}, seed {seed}: {name} {problem}"
        for name, right in litert(contents, draw.feed).items()
        for case, seed in [draw.expected[name]]
        if (problem := difference(ours[name], right, case.steps, error))
    ]
    assert not problems, "\n".join(problems)
    return profile


def choose_candidates(monkeypatch, choose):
    """Make each step take `choose(its candidates)`. Returns the list that gathers the chosen ones."""
    original, chosen = Lowering.candidates, []

    def candidates(self, step):
        chosen.append(choose(list(original(self, step))))
        yield chosen[-1]

    monkeypatch.setattr(Lowering, "candidates", candidates)
    return chosen


def in_rotation():
    """A chooser that takes the first candidate of one step, the second of the next, and so on."""
    turns = itertools.count()
    return lambda candidates: candidates[next(turns) % len(candidates)]


def command(*arguments, **environment):
    """Run armnn-cl in a process of its own."""
    return python("-m", "armnn_cl", *arguments, **environment)


def python(*arguments, before=(), **environment):
    words = [*before, sys.executable, *map(str, arguments)]
    settings = {name: str(value) for name, value in (os.environ | {"PYTHONWARNINGS": ""} | environment).items()}
    return subprocess.run(words, env=settings, cwd=ROOT, capture_output=True, text=True, timeout=900, check=False)


def lowered(model, target, precision="fp32", overrides=None):
    """GpuAcc's steps for a target, with no device."""
    setup = Setup(model, backends=["GpuAcc"], precision=precision, overrides=overrides, use_device=False)
    network, target = armnn_cl.load(model), load_target(target) if isinstance(target, str) else target
    return Lowering(segment(network, place(network.nodes, setup.policy, target)), target, setup.policy)
