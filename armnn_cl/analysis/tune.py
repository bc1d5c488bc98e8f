"""Finds each step's fastest right candidate, in rounds on the real plan.

In a round every step takes its next candidate, so a round costs one program, however many steps there are.
"""

import contextlib
import itertools
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from armnn_cl.analysis.progress import progress_bar
from armnn_cl.analysis.trial import Arrays, Trial
from armnn_cl.analysis.tuning_file import VERSION, Entry, TuningFile
from armnn_cl.errors import Error, InputError
from armnn_cl.options import Setup
from armnn_cl.runtime.values import Value

MARGIN = 0.97  # a candidate must take less than this of the best time so far
LEAST_PAIRS, MOST_PAIRS, PAIRS_SECONDS = 9, 61, 1.0  # alternating runs in one comparison

Sample = TypeVar("Sample")


@dataclass(frozen=True)
class StepTuning:
    """The steps that look alike, with their time together. `rejected` gives the reason for each bad candidate."""

    layers: list[str]
    default: str
    chosen: str
    default_ms: float
    ms: float
    rejected: dict[str, str]


@dataclass(frozen=True)
class Tuning:
    """`untuned_ms` and `tuned_ms` are medians of whole runs. It is `complete` if the budget left nothing untried."""

    version: int
    device: str | None
    file: str
    complete: bool
    untuned_ms: float
    tuned_ms: float
    notes: list[str]
    steps: list[StepTuning]


@dataclass
class _Search:
    """Where the search stands for one key."""

    default: str
    seconds: float
    waiting: list[str]
    tried: list[str]
    chosen: str | None  # until it is timed again, an earlier run's
    ratios: dict[str, float] = field(default_factory=dict)  # of the right and faster ones' times to the default's
    rejected: dict[str, str] = field(default_factory=dict)

    @classmethod
    def resume(cls, default: str, seconds: float, offered: list[str], entry: Entry) -> "_Search":
        """The stored choice comes first, then what no earlier run had time for."""
        others, tried = [label for label in offered if label != default], list(entry.get("tried", []))
        chosen = entry.get("candidate") if entry.get("candidate") in others else None
        return cls(default, seconds, sorted(others, key=lambda x: (x != chosen, x in tried)), tried, chosen)

    def beats(self, ratios: list[float]) -> bool:
        """Return whether paired times are better than the best so far, and than the default in three pairs of four."""
        best = min(self.ratios.values(), default=math.inf)
        if self.default in self.rejected:
            return not self.ratios or statistics.median(ratios) < MARGIN * best
        return statistics.median(ratios) < MARGIN * min(best, 1) and sorted(ratios)[3 * len(ratios) // 4] < 1

    def settle(self, label: str, ratio: float | None = None, problem: str | None = None) -> None:
        """Note a candidate's result: a ratio if it is a winner."""
        self.waiting = [x for x in self.waiting if x != label]
        self.tried = list(dict.fromkeys([*self.tried, label]))
        self.ratios.pop(label, None)
        if ratio is not None:
            self.ratios[label] = ratio
        if problem:
            self.rejected[label] = problem
        self.chosen = min(self.ratios, key=self.ratios.__getitem__, default=None)

    def result(self, layers: list[str]) -> StepTuning:
        """Return what the user is told."""
        chosen, ms = self.chosen or self.default, 1e3 * self.seconds
        return StepTuning(layers, self.default, chosen, ms, ms * self.ratios.get(chosen, 1), self.rejected)


def tune(
    setup: Setup, file: TuningFile, feed: Arrays, states: Mapping[str, Value], budget: float, progress: bool
) -> Tuning:
    """Search until the candidates or the seconds run out. Each round's findings are stored before the next."""
    if not (isinstance(budget, int | float | np.number) and budget > 0):
        raise InputError(f"the budget is {budget!r}; must be a number of seconds above 0")
    file.store({})  # a file that cannot be written is better found now
    with progress_bar(progress) as show, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of candidates that do not build, which the result lists
        tuner = _Tuner(setup, file, feed, states, time.monotonic() + budget)
        with contextlib.closing(tuner.untuned):
            show("Timing the defaults", 0, None)
            tuner.begin()
            total = tuner.waiting()
            while tuner.waiting() and tuner.has_time():
                show("Timing candidates", total - tuner.waiting(), total)
                tuner.round({key: search.waiting[0] for key, search in tuner.searches.items() if search.waiting})
            show("Checking the choice", total - tuner.waiting(), total)
            result = tuner.finish()
        show("Candidates tried", total - tuner.waiting(), total)
    return result


class _Tuner:
    """The untuned plan stays loaded, and each trial alternates with it, so that both see the same clock speeds."""

    def __init__(
        self, setup: Setup, file: TuningFile, feed: Arrays, states: Mapping[str, Value], deadline: float
    ) -> None:
        self._setup, self._file, self._feed, self._deadline = setup, file, feed, deadline
        self._seeds, self._round_seconds = itertools.count(), 0.0
        self._notes: list[str] = []
        self.untuned = Trial(setup, states, {})
        self.searches: dict[str, _Search] = {}

    def begin(self) -> None:
        """Time and check the defaults. Where one is wrong on this driver, any right candidate is better."""
        untuned, stored = self.untuned, self._file.read()
        untuned.start(self._feed)
        samples = [untuned.step_seconds(self._feed) for _ in range(3)]
        for key in samples[0]:
            seconds = statistics.median(sample.get(key, 0) for sample in samples)
            self.searches[key] = _Search.resume(untuned.taken[key], seconds, untuned.offered[key], stored.get(key, {}))
        if self.searches and not any(search.seconds for search in self.searches.values()):
            self._notes.append("the driver's timers read zero, so no kernel can be told from another")
        for key, right in untuned.check(self.searches, self._feed, next(self._seeds)).items():
            if not right:
                self.searches[key].rejected[self.searches[key].default] = "wrong"

    def waiting(self) -> int:
        """Return how many candidates are untried."""
        return sum(len(search.waiting) for search in self.searches.values())

    def has_time(self) -> bool:
        """Return whether another round fits, and the last check, which takes about as long."""
        return time.monotonic() + 2 * self._round_seconds < self._deadline

    def round(self, wanted: dict[str, str]) -> None:
        """Try one candidate for each of some keys. If the driver fails, halve them to find the one at fault."""
        start = time.monotonic()
        try:
            with self._trial(wanted) as trial:
                self._judge(trial, wanted)
            self._round_seconds = time.monotonic() - start
        except Error:
            pairs = list(wanted.items())
            if len(pairs) == 1:
                self.searches[pairs[0][0]].settle(pairs[0][1], problem="failed")
            for half in (pairs[::2], pairs[1::2]) if len(pairs) > 1 else ():
                if self.has_time():
                    self.round(dict(half))
        self._store()

    def finish(self) -> Tuning:
        """Check the winners together, and keep them only if whole runs are no slower for them."""
        pairs = None
        while pairs is None and (chosen := {key: x.chosen for key, x in self.searches.items() if x.chosen}):
            pairs = self._confirm(chosen)
        if pairs is None:
            pairs = [(seconds, seconds) for seconds in (self.untuned.run_seconds(self._feed) for _ in range(5))]
        untuned, tuned = (statistics.median(side) for side in zip(*pairs, strict=True))
        mends = [x for x in self.searches.values() if x.default in x.rejected]
        if tuned > untuned or statistics.median(after - before for before, after in pairs) > 0:
            self._notes.append("whole runs were no faster with the fastest kernels, so the defaults stay")
            for search in self.searches.values():
                search.chosen = search.chosen if search.default in search.rejected else None
            tuned = tuned if mends else untuned
        if mends:
            self._notes.append(f"{len(mends)} of the default kernels are wrong on this driver; `verify` says more")
        self._store()
        steps = [search.result(list(self.untuned.layers[key])) for key, search in self.searches.items()]
        device, path = self._setup.device, str(self._file.path)
        return Tuning(VERSION, device, path, not self.waiting(), 1e3 * untuned, 1e3 * tuned, self._notes, steps)

    def _judge(self, trial: Trial, wanted: Mapping[str, str]) -> None:
        pairs = _alternate(lambda: self.untuned.step_seconds(self._feed), lambda: trial.step_seconds(self._feed))
        ran = [key for key, label in wanted.items() if trial.taken.get(key) == label]
        ratios = {key: [new.get(key, 0) / old[key] if old.get(key) else 1 for old, new in pairs] for key in ran}
        promising = {key for key in ran if self.searches[key].beats(ratios[key])}
        verdicts = trial.check(promising, self._feed, next(self._seeds))
        # A wrong candidate may have left the steps behind it with nothing but zeros or NaNs.
        if blind := promising - verdicts.keys():
            verdicts |= trial.check(set(ran) - promising, self._feed, next(self._seeds))
        for key, label in wanted.items():
            search = self.searches[key]
            if key not in ran or verdicts.get(key) is False:
                search.settle(label, problem="wrong" if key in ran else "failed")
            elif key not in blind:
                search.settle(label, statistics.median(ratios[key]) if key in promising else None)
            elif all(verdicts.values()):  # otherwise it waits for a round without the wrong one
                search.settle(label, problem="unchecked")

    def _confirm(self, chosen: dict[str, str]) -> list[tuple[float, float]] | None:
        """Return whole runs' times without and with the choice, or None once something is struck from it."""
        try:
            with self._trial(chosen) as trial:
                verdicts = trial.check(chosen, self._feed, next(self._seeds))
                if not (bad := {key: "wrong" for key, right in verdicts.items() if not right}):
                    sides = (lambda: self.untuned.run_seconds(self._feed), lambda: trial.run_seconds(self._feed))
                    return _alternate(*sides, effort=3)
        except Error:
            bad = dict.fromkeys(chosen, "failed")
        for key, problem in bad.items():
            self.searches[key].settle(chosen[key], problem=problem)
        self._store()
        return None

    @contextlib.contextmanager
    def _trial(self, wanted: Mapping[str, str]) -> Iterator[Trial]:
        """Steps with nothing left to try keep their defaults, unless those would feed the others wrong data."""
        mended = {key: x.chosen for key, x in self.searches.items() if x.chosen and x.default in x.rejected}
        with contextlib.closing(Trial(self._setup, self.untuned.states, {**mended, **wanted})) as trial:
            trial.start(self._feed)
            trial.states = self.untuned.states
            yield trial

    def _store(self) -> None:
        self._file.store({key: {"candidate": x.chosen, "tried": x.tried} for key, x in self.searches.items()})


def _alternate(old: Callable[[], Sample], new: Callable[[], Sample], effort: int = 1) -> list[tuple[Sample, Sample]]:
    pairs: list[tuple[Sample, Sample]] = []
    end = time.monotonic() + effort * PAIRS_SECONDS
    while len(pairs) < effort * LEAST_PAIRS or (len(pairs) < effort * MOST_PAIRS and time.monotonic() < end):
        pairs.append((old(), new()))
    return pairs
