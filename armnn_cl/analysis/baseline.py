"""Sets a profile beside a saved one."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from armnn_cl.analysis.profile import VERSION, Profile
from armnn_cl.errors import InputError

MAX_MS = 1e12


class SavedStep(NamedTuple):
    """What is matched of a step."""

    layers: list[str]
    ms: float


@dataclass(frozen=True)
class Saved:
    """What a comparison needs of a saved profile."""

    device: str | None
    timer: str | None
    wall_ms: float
    steps: list[SavedStep]


@dataclass(frozen=True)
class Change:
    """The fewest layers that are whole steps in both runs. A time is None if that run has none of them."""

    layers: list[str]
    saved_ms: float | None
    ms: float | None


@dataclass(frozen=True)
class Comparison:
    """The saved run's device and time, and both runs' steps."""

    device: str | None
    wall_ms: float
    steps: list[Change]
    notes: list[str]


def read_saved(path: Path) -> Saved:
    """Return a file with what `profile --json` prints."""
    label = repr(str(path))
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{label} is not JSON; `profile --save` writes a file to compare with") from None
    version = fields.get("version") if isinstance(fields, dict) else None
    if type(version) is int and version > VERSION:
        raise InputError(f"{label} has version {version}, but this armnn-cl reads only {VERSION}; upgrade it")
    if problem := _problem(fields):
        raise InputError(f"{label} is not a saved profile: {problem}; `profile --save` writes one")
    steps = [SavedStep(step["layers"], step["ms"]) for step in fields["steps"]]
    return Saved(fields.get("device"), fields.get("timer"), fields["wall_ms"], steps)


def compare(saved: Saved, profile: Profile) -> Comparison:
    """Match the steps by their layers, whatever their kernels, backends and grouping."""
    steps = [SavedStep(step.layers, step.ms) for step in profile.steps]
    leaders = _leaders([*steps, *saved.steps])
    groups: dict[str, tuple[list[SavedStep], list[SavedStep]]] = defaultdict(lambda: ([], []))
    for side, listed in enumerate((steps, saved.steps)):
        for step in listed:
            groups[leaders[step.layers[0]]][side].append(step)
    changes = [
        Change(list(dict.fromkeys(name for step in now + before for name in step.layers)), _sum(before), _sum(now))
        for now, before in groups.values()
    ]
    if changes and not any(now and before for now, before in groups.values()):
        raise InputError("the saved profile is of another model: it has none of this one's layers")
    notes = []
    if saved.device != profile.device:
        notes.append(f"the saved run was on {saved.device or 'no device'}")
    elif saved.timer not in (None, profile.timer):
        notes.append("the wall clock timed the steps of one run and the driver those of the other")
    if lone := set(_names(steps)) ^ set(_names(saved.steps)):
        notes.append(f"only one of the runs has {len(lone)} of the layers")
    return Comparison(saved.device, saved.wall_ms, changes, notes)


def _problem(fields: Any) -> str:
    if not isinstance(fields, dict) or fields.get("version") != VERSION:
        return "it has no known `version`"
    if not _is_time(fields.get("wall_ms")):
        return "it has no time in `wall_ms`"
    if not isinstance(fields.get("device"), str | None):
        return "its `device` is no name"
    if not isinstance(fields.get("steps"), list):
        return "it has no list of `steps`"
    for number, step in enumerate(fields["steps"], 1):
        layers = step.get("layers") if isinstance(step, dict) else None
        if not (isinstance(layers, list) and layers and all(isinstance(name, str) for name in layers)):
            return f"step {number} has no names in `layers`"
        if not _is_time(step.get("ms")):
            return f"step {number} has no time in `ms`"
    return ""


def _is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < MAX_MS


def _names(steps: Sequence[SavedStep]) -> list[str]:
    return [name for step in steps for name in step.layers]


def _sum(steps: Sequence[SavedStep]) -> float | None:
    return sum(step.ms for step in steps) if steps else None


def _leaders(steps: Sequence[SavedStep]) -> dict[str, str]:
    """Return, for each layer, the one that stands for all the layers that steps link it with."""
    neighbours = defaultdict(list)
    for step in steps:
        for name in step.layers:
            neighbours[name].append(step.layers[0])
            neighbours[step.layers[0]].append(name)
    leaders: dict[str, str] = {}
    for leader in neighbours:
        waiting = [leader]
        while waiting:
            if (name := waiting.pop()) not in leaders:
                leaders[name] = leader
                waiting += neighbours[name]
    return leaders
