"""Compares each step on the device with the reference, and finds the overrides that mend a wrong result."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from armnn_cl.analysis.evidence import save_step
from armnn_cl.analysis.shadow import Shadow
from armnn_cl.checking.comparison import compare, error_of, problem_of
from armnn_cl.checking.tolerance import is_float, largest
from armnn_cl.errors import Error, InputError
from armnn_cl.ir.graph import Node
from armnn_cl.ir.tensor import Array
from armnn_cl.layers import StandIn
from armnn_cl.options import Setup
from armnn_cl.placement.policy import GPU, REFERENCE
from armnn_cl.plan.verdicts import EVERY_KERNEL
from armnn_cl.plans import Plans
from armnn_cl.runtime.timing import Timing, Values
from armnn_cl.runtime.values import Value, on_host

DRIFT, MENDED_DRIFT = 0.1, 0.02  # of fp16's results: what counts as wrong, and what overrides must bring it down to
MOST_ATTEMPTS = 12  # each loads the model again
_LARGEST_HALF = float(np.finfo(np.float16).max)

Arrays = Mapping[str, Array]
States = Mapping[str, Value]
Tuned = Mapping[str, str]
Reopen = Callable[[Mapping[str, str]], Setup]  # the same model and options, with further overrides


@dataclass(frozen=True)
class StepVerification:
    """`error` is the step's own, and `accumulated` the run's so far. Their `unit` is "relative" or "steps"."""

    layers: list[str]
    kernel: str
    error: float
    accumulated: float
    unit: str
    ok: bool
    checked: bool  # false if NaNs or infinities in its inputs left nothing to compare
    problem: str | None


@dataclass(frozen=True)
class Verification:
    """`first_wrong` is an index into `steps`. `overrides` are given only if a run with them was found right."""

    version: int
    device: str | None
    precision: str
    ok: bool
    first_wrong: int | None
    drift: float
    overrides: dict[str, str]
    notes: list[str]
    steps: list[StepVerification]
    sources: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class _Finding:
    """A step, with what the search for overrides needs to know of it."""

    step: StepVerification
    nodes: tuple[Node, ...]
    halved: bool  # whether it reads or writes floats as halves
    overflows: bool  # whether the reference's result is too large for them, which shows even behind an infinity
    gain: float  # how much the accumulated error grows in it


class Inspection:
    """One watched run."""

    def __init__(
        self, setup: Setup, plans: Plans, feed: Arrays, states: States, save: str | os.PathLike[str] | None = None
    ) -> None:
        self._setup, self._save = setup, save
        self.findings: list[_Finding] = []
        self.sources: dict[str, str] = {}
        self.notes: list[str] = []
        self.drift = 0.0  # the largest error of a float that leaves the device
        try:
            plain, stages = plans.run(feed, dict(states)), plans.latest  # the stages that this data leads to
        except InputError:  # a wrong kernel may have made the bad index or divisor, and the watched run will tell
            plans.prepare({name: array.shape for name, array in feed.items()})
            plain, stages = {}, plans.latest[:1]
        hosted = [
            x.node(index) for x in stages for part in x.plan.segments if part.backend != GPU for index in part.nodes
        ]
        self._leaving = {*stages[-1].results, *(tensor for node in hosted for tensor in node.inputs)}
        self._shadow = Shadow(stages)
        try:
            watched = plans.run(feed, dict(states), None, self._watch)
        except InputError as error:
            if all(finding.step.ok for finding in self.findings):
                raise
            watched = {}
            self.notes.append(f"the run stopped behind a wrong step: {error}")

        self.ok = all(finding.step.ok for finding in self.findings)
        if self.ok and self.drift > DRIFT and any(finding.halved for finding in self.findings):
            self.ok = False
            self.notes.append("no single step is wrong, but fp16's roundings add up to a wrong result")
        # A watched run waits after each step, which hides a driver that starts one too early.
        repeatable = not any(isinstance(node.layer, StandIn) for node in hosted)
        if self.ok and repeatable and not all(x in plain and _alike(plain[x], y) for x, y in watched.items()):
            self.ok = False
            self.notes.append("each step is right on its own, but a run without pauses gave another result")
        if skipped := sum(not finding.step.checked for finding in self.findings):
            self.notes.append(f"NaNs or infinities in their inputs left {skipped} of the steps unchecked")
        if not self.findings:
            self.notes.append(f"no layer runs on {GPU}, so nothing was compared")

    def _watch(self, timing: Timing, stored: Values) -> None:
        if timing.backend != GPU:
            self._shadow.follow(timing.nodes, stored, stored)
            return
        shadow, results = self._shadow, compare(timing.nodes, stored)
        right = shadow.follow(timing.nodes, stored, {tensor: x.expected.value for tensor, x in results.items()})
        errors = {tensor: x.error for tensor, x in results.items()}
        shown = max(results, key=lambda tensor: (results[tensor].wrong.size > 0, errors[tensor]))
        problem = problem_of(shown, results[shown])
        if problem and self._save:
            save_step(self._save, self._setup, timing, stored, results)
            self._save = None
        names, unit = [node.name for node in timing.nodes], "relative" if is_float(shown) else "steps"
        accumulated = max(shadow.error(tensor) for tensor in results if is_float(tensor) == is_float(shown))
        checked = any(result.judged.any() or not result.ours.size for result in results.values())
        step = StepVerification(names, timing.kernel, errors[shown], accumulated, unit, not problem, checked, problem)
        halves = [tensor for tensor, array in stored.items() if array.dtype != tensor.dtype]
        overflows = any(largest(right[tensor]) > _LARGEST_HALF for tensor in halves if tensor in results)
        before = max((shadow.error(x) for x in stored if x not in results and is_float(x)), default=0)
        gain = accumulated - before if is_float(shown) else 0
        self.findings.append(_Finding(step, timing.nodes, bool(halves), overflows, gain))
        if timing.source:
            self.sources[timing.kernel] = timing.source
        for tensor in self._leaving.intersection(results).difference(shadow.decided):
            self.drift = max(self.drift, shadow.error(tensor) if is_float(tensor) else 0)


def verify(
    setup: Setup, tuned: Tuned, feed: Arrays, states: States, reopen: Reopen, save: str | os.PathLike[str] | None
) -> Verification:
    """Inspect one run. `states` stays as it is."""
    with contextlib.closing(Plans(setup, tuned)) as plans:  # the executor's kernels, with the model's own constants
        found = Inspection(setup, plans, feed, states, save)
    steps, overrides = [finding.step for finding in found.findings], {}
    first = next((index for index, step in enumerate(steps) if not step.ok), None)
    if not found.ok:
        try:
            overrides = _mend(found, REFERENCE in setup.policy.backends, tuned, feed, states, reopen)
        except Error as error:
            found.notes.append(f"no overrides could be tried: {error}")
    if setup.gpu and setup.gpu.checks_kernels:
        wrong = {name for (name, _), why in setup.gpu.verdicts.known.items() if why}
        used = {name for step in steps for name in step.kernel.split("+")}
        if avoided := sorted(used if EVERY_KERNEL in wrong else used & wrong):
            found.notes.append(f"the executor does not use {len(avoided)} of these kernels, which failed their check")
    precision = setup.policy.precision
    return Verification(
        1, setup.device, precision, found.ok, first, found.drift, overrides, found.notes, steps, found.sources
    )


def _mend(
    found: Inspection, may_fall_back: bool, tuned: Tuned, feed: Arrays, states: States, reopen: Reopen
) -> dict[str, str]:
    """Add overrides and look again until the result is right, since one fault may hide the next."""
    overrides: dict[str, str] = {}
    mending: dict[str, str] = {}
    count = 1
    for _ in range(MOST_ATTEMPTS):
        more = _remedies(found, may_fall_back)
        if not more and found.drift > MENDED_DRIFT:
            halved = sorted((x for x in found.findings if x.halved), key=lambda x: x.gain, reverse=True)
            more, count = {finding.nodes[0].name: "fp32" for finding in halved[:count]}, 3 * count
        if more.items() <= overrides.items():
            break
        overrides = overrides | more
        setup = reopen(overrides)
        with contextlib.closing(Plans(setup, tuned)) as plans:
            found = Inspection(setup, plans, feed, states)
        if found.ok:
            mending = overrides
    return mending


def _remedies(found: Inspection, may_fall_back: bool) -> dict[str, str]:
    """Return the overrides to try: float32 for a wrong step that has halves, else the reference."""
    remedies = {}
    for finding in found.findings:
        if finding.overflows or (finding.halved and not finding.step.ok):
            remedies[finding.nodes[0].name] = "fp32"
        elif may_fall_back and not finding.step.ok:
            remedies |= {node.name: REFERENCE for node in finding.nodes}
    return remedies


def _alike(first: Value, second: Value) -> bool:
    return first.shape == second.shape and error_of(on_host(first), on_host(second)) < 1e-3
