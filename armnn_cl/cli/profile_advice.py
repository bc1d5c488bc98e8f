"""What to do about a profile."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from armnn_cl.analysis.profile import Profile, StepProfile, rate
from armnn_cl.cli.wording import amount
from armnn_cl.placement.policy import GPU, REFERENCE
from armnn_cl.placement.report import Report

NOTABLE = 0.1  # of a run's time
LARGE = 0.25  # of a run's time, for what every run has some of
UNSTEADY = 0.5  # of a run's time, for the steps' spreads together
BUSY = 0.4  # of a peak: kernels seldom do much better
COPIES, BETWEEN = "Copies", "Between steps"


def parts_of(profile: Profile) -> dict[str, float]:
    """The milliseconds of each backend, of the copies, and of what is left of a run."""
    parts: dict[str, float] = defaultdict(float)
    for step in profile.steps:
        parts[step.backend] += step.ms
    if profile.copies:
        parts[COPIES] = sum(copy.ms for copy in profile.copies)
    return {**parts, BETWEEN: max(profile.wall_ms - sum(parts.values()), 0)}


def of_peak(profile: Profile, steps: Sequence[StepProfile]) -> tuple[float, str] | None:
    """Return the share of the peak that the steps come nearer to, and which that is. Each has its arithmetic's own."""
    ms = sum(step.ms for step in steps)
    if not ms or not profile.peak_gbps or any(step.arithmetic not in profile.peaks for step in steps):
        return None
    compute = sum(rate(step.executed_flops, ms) / profile.peaks[str(step.arithmetic)] for step in steps)
    memory = rate(sum(step.bytes for step in steps), ms) / profile.peak_gbps
    return max((compute, "compute"), (memory, "memory")) if compute or memory else None


def advice(profile: Profile, report: Report) -> list[str]:
    """Sentences, the one that concerns the most time first."""
    total = sum(parts_of(profile).values())
    unsteady = sum(step.spread_ms for step in profile.steps) > UNSTEADY * total
    return ["The times vary widely. Measure again with more --runs, and with no other program busy."] * unsteady + [
        text.format(f"{ms / total:.0%} of the time")
        for ms, least, text in sorted(_findings(profile, report), reverse=True)
        if ms > least * total
    ]


def _findings(profile: Profile, report: Report) -> Iterator[tuple[float, float, str]]:
    """Milliseconds, the share of a run from which they matter, and a text with a place for their share."""
    parts = parts_of(profile)
    if not profile.device:
        yield parts.get(REFERENCE, 0), 0, "Every layer runs in numpy. `armnn-cl devices` lists what GpuAcc could use."
        return
    if on_host := [step for step in profile.steps if step.backend == REFERENCE]:
        heaviest = max(on_host, key=lambda step: step.ms).types[0]
        text = f"{REFERENCE} takes {{}}; its heaviest layer is of the type {heaviest}. "
        yield parts[REFERENCE], NOTABLE, text + f"`armnn-cl check` says why layers are not on {GPU}, and what helps."
    size = amount(sum(copy.bytes for copy in profile.copies), "B")
    remedy = f"Each layer on {REFERENCE} adds some." if on_host else "Smaller or 8-bit inputs and outputs cost less."
    yield parts.get(COPIES, 0), LARGE, f"Copying {size} to and from the device takes {{}}. {remedy}"
    text = "Launching and waiting take {}. A larger batch spreads that cost; other busy programs add to it."
    yield parts[BETWEEN], LARGE, text

    smaller = "a smaller input or an 8-bit model"
    if report.precision == "fp32" and report.target != "cpu":
        smaller = "a smaller input, an 8-bit model, or --precision fp16 for a float one"
    texts = {
        "neither": "Steps far below both peaks take {}. `armnn-cl tune` looks for quicker kernels.",
        "compute": f"Steps near the peak of arithmetic take {{}}. They gain most from less work: {smaller}.",
        "memory": f"Steps near the peak of memory take {{}}. They gain most from fewer bytes: {smaller}.",
    }
    for limit, text in texts.items():
        yield sum(step.ms for step in profile.steps if _limit(profile, step) == limit), LARGE, text


def _limit(profile: Profile, step: StepProfile) -> str | None:
    reached = of_peak(profile, [step])
    return reached and (reached[1] if reached[0] >= BUSY else "neither")
