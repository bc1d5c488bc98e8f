"""Chooses a candidate for each step: the tuned one or else the most promising, unless the driver has refused it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Candidate
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.compiler.tuning_keys import tuning_keys
from armnn_cl.plan.refusals import Refusals, template_of

# How many wrong kernels of one template a step tries, with extensions and without. Each costs a build of the plan.
MOST_WRONG = {False: 3, True: 1}


@dataclass(frozen=True)
class Choice:
    """A step's candidate. `fault` says why it is not the first, if the driver is to blame for that."""

    candidate: Candidate
    portable: bool = False
    fault: str = ""
    tuning_key: str | None = None
    offered: list[str] = field(default_factory=list)


class NoKernelError(Exception):
    """The driver takes no kernel for some layers. `reasons` has each one's name."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons


def choose(lowering: Lowering, tuned: Mapping[str, str] | None, refusals: Refusals) -> dict[Step, Choice]:
    """Return each step's choice. With `tuned`, even an empty one, a choice also says what else there was."""
    choices: dict[Step, Choice] = {}
    reasons: dict[str, str] = {}
    for step in lowering.steps:
        if isinstance(choice := _choose(lowering, step, tuned, refusals), str):
            reasons |= {node.name: choice for node in step.nodes}
        else:
            choices[step] = choice
    if reasons:
        raise NoKernelError(reasons)
    return choices


def _choose(lowering: Lowering, step: Step, tuned: Mapping[str, str] | None, refusals: Refusals) -> Choice | str:
    """A step takes the first candidate that is not refused; failing that, the first that works without extensions."""
    key, offered, preferred, fault = None, [], None, ""
    if tuned is not None and len(offered := [x.label for x in lowering.candidates(step)]) > 1:
        key, *_ = keys = tuning_keys(step, lowering.context_of(step))
        preferred = next((tuned[x] for x in keys if tuned.get(x) in ("", *offered)), None)  # "" stands for the default

    def in_order() -> Iterator[Candidate]:
        candidates = lowering.candidates(step)
        return iter(sorted(candidates, key=lambda x: x.label != preferred)) if preferred else candidates

    for portable in (False, True):
        wrong: dict[str, set[str]] = defaultdict(set)  # the names, by their templates
        for candidate in in_order():
            # Generating a candidate's kernels packs its weights, which is put off for as long as nothing is refused.
            launches = candidate.launches if refusals.kernels or refusals.everything or refusals.wrong else ()
            found = [why for launch in launches if (why := refusals.reason(launch.name, portable)) is not None]
            if not found and all(len(wrong[template_of(x.name)]) < MOST_WRONG[portable] for x in launches):
                return Choice(candidate, portable, fault, key, offered)
            fault = fault or max(found, key=bool, default="")
            for name in (launch.name for launch in launches if (launch.name, portable) in refusals.wrong):
                wrong[template_of(name)].add(name)
            if portable in refusals.everything:
                break
    return fault or "no kernel for it fits this device's work-groups"
