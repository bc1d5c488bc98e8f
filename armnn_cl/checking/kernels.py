"""Runs each new kernel of a loaded plan once on seeded data, and compares its results with the reference's."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from armnn_cl.checking.comparison import judge, problem_of
from armnn_cl.checking.samples import draw_sample
from armnn_cl.checking.tolerance import expect
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.plan.format import Plan, Step
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plan.refusals import WRONG_RESULTS, RefusedKernelsError, template_of
from armnn_cl.plan.sizes import Numbers
from armnn_cl.plan.verdicts import EVERY_KERNEL, Findings, Subject, Verdicts, subject_of, subject_of_plan

if TYPE_CHECKING:
    from armnn_cl.runtime.opencl.probing import Prober

HOPELESS_TEMPLATES = 3  # a device is given up if kernels of so many are wrong, and none was ever right

_Case = tuple[Subject, bool]  # a kernel, and whether it runs in a later turn of a loop


def check_kernels(
    plan: Plan, prober: "Prober", weights: Mapping[int, Array], sizes: Iterable[Numbers], verdicts: Verdicts
) -> None:
    """Judge the kernels that have no verdict yet, and raise RefusedKernelsError if one is wrong.

    `weights` are the values of the plan's constant tensors, as the model has them.
    """
    check = _Check(plan, prober, weights, verdicts.known)
    try:
        for numbers in sizes:
            check.run_new_cases(numbers)
            if check.is_complete:
                break
    finally:
        prober.release()
    findings = check.findings
    if not any(findings.values()):
        verdicts.add(findings | {subject_of_plan(plan): ""})
        return
    if check.executes_nothing:
        why = f"the device gives {WRONG_RESULTS} even for the simplest kernel: it seems to execute nothing"
        findings = {(EVERY_KERNEL, portable): why for portable in (False, True)}
    for portable in (False, True):
        own = {name: why for (name, mode), why in (verdicts.known | findings).items() if mode == portable}
        if all(own.values()) and len(set(map(template_of, own))) >= HOPELESS_TEMPLATES:
            findings.setdefault((EVERY_KERNEL, portable), f"no kernel is right; {next(iter(own.values()))}")
    verdicts.add(findings)
    raise RefusedKernelsError


class _Check:
    """The check of one plan. A kernel on which no data could tell gets no verdict."""

    def __init__(self, plan: Plan, prober: "Prober", weights: Mapping[int, Array], known: Findings) -> None:
        tensors = [replace(x, value=n if n in weights else None, packing=None) for n, x in enumerate(plan.tensors)]
        self._plan, self._prober, self._weights = replace(plan, tensors=tensors), prober, weights
        self._steps, self._known = plan.steps, known
        self._subjects = [subject_of(kernel) for kernel in plan.kernels]
        looped = {self._subjects[launch.kernel] for step in self._steps for launch in step.loop}
        cases = {(subject, False) for subject in self._subjects} | {(subject, True) for subject in looped}
        self._open: set[_Case] = {case for case in cases if case[0] not in known}
        self.findings: Findings = {}
        self.executes_nothing = False

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to find out."""
        return self.executes_nothing or not self._open

    def run_new_cases(self, numbers: Numbers) -> None:
        """Try the smallest step that starts each kernel at these sizes, unless an earlier one did."""
        graph = SizedGraph(self._plan, numbers, self._weights)
        for number, step in sorted(enumerate(self._steps), key=lambda pair: numbers[pair[1].moved_bytes]):
            cases = self._cases(step, numbers)
            if self.executes_nothing or self._open.isdisjoint(cases):
                continue
            if (problem := self._problem(number, graph)) and not any(self.findings.values()):
                self.executes_nothing = self._prober.executes_nothing()
            subjects = sorted({subject for subject, _ in cases})
            if problem:
                # Of a step's several kernels, those that were right elsewhere are taken to be right here.
                blamed = sorted({subject for subject, _ in cases & self._open})
                why = f"{'+'.join(name for name, _ in blamed)} gives {WRONG_RESULTS}: {problem}"
                self.findings |= dict.fromkeys(blamed, why)
            elif problem is not None:
                self.findings |= {x: "" for x in subjects if x not in self.findings and x not in self._known}
            self._open -= cases

    def _cases(self, step: Step, numbers: Numbers) -> set[_Case]:
        turns = numbers[step.turns]
        launches = [(launch, False) for launch in step.launches]
        launches += [(launch, bool(turn)) for launch in step.loop for turn in range(min(turns, 2))]
        return {(self._subjects[x.kernel], later) for x, later in launches if all(numbers[side] for side in x.items)}

    def _problem(self, number: int, graph: SizedGraph) -> str | None:
        """Say what is wrong with a step's results. Nothing is if the text is empty, and None leaves it open."""
        plan, step = self._plan, self._steps[number]
        indices = {graph.tensor(index): index for index in step.tensors}
        stored = {tensor: np.dtype(x.dtype) for tensor, index in indices.items() if (x := plan.tensors[index].storage)}
        nodes = [graph.node(index) for index in step.nodes]

        def store(inputs: dict[Tensor, Array]) -> dict[Tensor, Array]:
            held = self._prober.as_stored(graph.numbers, {indices[tensor]: x for tensor, x in inputs.items()})
            return {tensor: held[indices[tensor]] for tensor in inputs}

        if (sample := draw_sample(nodes, stored, store)) is None:
            return None
        places = [*indices.items(), *((graph.tensor(index), copy) for index, copy in step.copies)]
        results = {index: tensor for tensor, index in places if tensor in sample.expected}
        # The inputs come last, since a part of a concatenation lies within the result.
        before = {index: _unlike(sample.expected[x].value, stored[x]) for index, x in results.items()}
        before |= {index: sample.inputs[tensor] for tensor, index in places if tensor in sample.inputs}
        flags = [] if plan.flag_tensor is None else [plan.flag_tensor]
        before |= {index: np.zeros(plan.shape(index, graph.numbers), np.int32) for index in flags}
        after = self._prober.run(number, graph.numbers, before, [*results, *flags])
        if any(judge(after[index], sample.expected[tensor]).wrong.size for index, tensor in results.items()):
            expected = expect(nodes, sample.inputs | {tensor: after[index] for index, tensor in results.items()})
            for index, tensor in results.items():
                if problem := problem_of(tensor, judge(after[index], expected[tensor])):
                    return problem
        if any(after[index].any() for index in flags):
            return "it refuses valid data"
        return "" if sample.telling else None


def _unlike(right: Array, dtype: np.dtype[np.generic]) -> Array:
    """Return what a result holds before the step, so that each element that no kernel writes is wrong."""
    if dtype.kind == "f":
        return np.where(np.isnan(right), 0, np.nan).astype(dtype)
    return np.asarray(~right if dtype.kind == "b" else right ^ dtype.type(64))
