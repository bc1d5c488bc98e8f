"""Runs the self-test on a device."""

import contextlib
import importlib
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from armnn_cl.analysis.peak_kernels import peak_sources
from armnn_cl.analysis.progress import progress_bar
from armnn_cl.analysis.verify import MENDED_DRIFT, Inspection
from armnn_cl.api import Executor
from armnn_cl.checking.comparison import error_of
from armnn_cl.errors import DeviceError, InputError
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import Array
from armnn_cl.options import Setup
from armnn_cl.placement.policy import GPU, REFERENCE
from armnn_cl.plan.refusals import WRONG_RESULTS
from armnn_cl.plans import Plans
from armnn_cl.runtime.opencl.peaks import measure_peaks
from armnn_cl.selftest import machine
from armnn_cl.selftest.networks import PICTURE, STANDARD
from armnn_cl.selftest.rounds import Round, rounds

VERSION = 1
ERRORS = {"fp32": 1e-3, "fp16": MENDED_DRIFT}  # that a whole network may have, relative to its largest result
RUNS, TIMING_SECONDS = 20, 1.0  # a timing ends with whichever comes first, but has three runs at least


@dataclass
class KernelResults:
    """How many steps of one kind were compared with the reference, and how many of them were wrong."""

    name: str
    steps: int = 0
    wrong: int = 0


@dataclass(frozen=True)
class NetworkResult:
    """A standard network's median times, and its error against the reference."""

    name: str
    precision: str
    ok: bool
    error: float
    ms: float
    onnxruntime_ms: float | None


@dataclass
class SelfTest:
    """All that the self-test found. Each of the `problems` fails it, while `notes` do not."""

    machine: dict[str, str]
    version: int = VERSION
    ok: bool = True
    kernels: list[KernelResults] = field(default_factory=list)
    peaks: dict[str, float] = field(default_factory=dict)  # GFLOP/s, by the type of the arithmetic
    peak_gbps: float | None = None
    networks: list[NetworkResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def selftest(device: int | str | None, target: str | None, progress: bool) -> SelfTest:
    """Check and time a device. What a driver gets wrong is a result, and only a missing device is an error."""
    return _Tester(device, target).run(progress)


class _Tester:
    def __init__(self, device: int | str | None, target: str | None) -> None:
        self._device, self._target_name = device, target
        setup = Setup(Network(), backends=[GPU], device=device, target=target, use_device=True)
        assert setup.gpu
        assert setup.target
        self._gpu, self._target = setup.gpu, setup.target
        self._result = SelfTest(machine.describe(setup.gpu.device, setup.target))

    def run(self, progress: bool) -> SelfTest:
        """Run every part, unless the first shows that the device is of no use."""
        self._gpu.verdicts.forget_wrong()  # the fault may have passed, and if not it is found again
        result, listed = self._result, rounds(self._target)
        total = len(listed) + 1 + len(STANDARD)
        with progress_bar(progress) as show:
            for done, current in enumerate(listed):
                show(current.title, done, total)
                with self._recording(current.title):
                    self._compare(current)
                if 2 * result.kernels[0].wrong > result.kernels[0].steps:
                    result.notes.append("Most of the first kernels are wrong, so the rest was left out.")
                    break
            else:
                show("Peaks", len(listed), total)
                with self._recording("Peaks"):
                    self._measure_peaks()
                for done, (name, build) in enumerate(STANDARD.items(), len(listed) + 1):
                    show(name, done, total)
                    with self._recording(name):
                        self._time(name, build())
            show("Done", total, total)
        result.problems, result.notes = (
            list(dict.fromkeys(map(machine.without_folders, texts))) for texts in (result.problems, result.notes)
        )
        result.ok = not result.problems
        return result

    @contextlib.contextmanager
    def _recording(self, title: str) -> Iterator[None]:
        """Turn a part's errors and warnings into results, so that the other parts still run."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield
            except (DeviceError, InputError) as error:  # the data is valid, so only a wrong kernel refuses it
                self._result.problems.append(f"{title}: {error}")
        for text in (str(warning.message) for warning in caught):
            if "driver has a fault" in text:
                (self._result.problems if WRONG_RESULTS in text else self._result.notes).append(f"{title}: {text}")

    def _compare(self, current: Round) -> None:
        kernels, problems = self._result.kernels, self._result.problems
        if not kernels or kernels[-1].name != current.title:
            kernels.append(KernelResults(current.title))
        setup = Setup(
            current.model, device=self._device, target=self._target_name, precision=current.precision, use_device=True
        )
        with contextlib.closing(Plans(setup, current.tuned)) as plans:
            for feed in current.feeds:
                found = Inspection(setup, plans, feed, {})
                steps = [finding.step for finding in found.findings if finding.step.kernel != "view"]
                wrong = [f"{x.layers[0]}, {x.kernel}: {x.problem}" for x in steps if not x.ok]
                kernels[-1].steps += len(steps)
                kernels[-1].wrong += len(wrong)
                moved = [f"{x.name} does not run: {x.reasons[0]}" for x in plans.report().layers if x.backend != GPU]
                problems += [f"{current.title}: {x}" for x in (*wrong, *moved, *(() if wrong else found.notes))]

    def _measure_peaks(self) -> None:
        gpu = self._gpu
        types = ["float32", *["float16"] * gpu.device.has_half, "int8"]
        self._result.peaks, self._result.peak_gbps = measure_peaks(
            gpu.device, gpu.context, gpu.library, types, peak_sources
        )

    def _time(self, name: str, model: bytes) -> None:
        feed = {"x": np.random.default_rng(0).standard_normal(PICTURE, np.float32)}
        with Executor(model, [REFERENCE]) as reference:
            (right,) = reference.run(feed).values()
        if (peer := _onnxruntime_ms(model, feed)) is None:
            self._result.notes.append("ONNX Runtime is not installed, so nothing was timed beside the networks.")
        # A CPU's own kernels gain nothing from halves.
        for precision in ("fp32", "fp16") if self._gpu.device.has_half and not self._target.serial else ("fp32",):
            with Executor(model, [GPU], self._device, self._target_name, precision) as executor:
                (ours,) = executor.run(feed).values()
                ms = _median_ms(lambda: executor.run(feed))
            ok = (error := error_of(ours, right)) <= ERRORS[precision]
            self._result.networks.append(NetworkResult(name, precision, ok, error, ms, peer))
            if not ok:
                self._result.problems.append(f"{name} in {precision} is off by {error:.2g} of its largest result")


def _onnxruntime_ms(model: bytes, feed: dict[str, Array]) -> float | None:
    try:
        onnxruntime = importlib.import_module("onnxruntime")
    except ImportError:
        return None
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    session.run(None, feed)
    return _median_ms(lambda: session.run(None, feed))


def _median_ms(run: Callable[[], object]) -> float:
    seconds: list[float] = []
    while len(seconds) < 3 or (len(seconds) < RUNS and sum(seconds) < TIMING_SECONDS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)
