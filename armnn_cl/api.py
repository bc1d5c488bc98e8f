"""The public functions, and the executor."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from armnn_cl.analysis.tuning_file import TuningFile, tuning_path
from armnn_cl.errors import DeviceError, Error, InputError
from armnn_cl.importers import ModelSource, open_model
from armnn_cl.importers.origin import Origin
from armnn_cl.ir.graph import Network
from armnn_cl.ir.tensor import Array, DataType, Shape, TensorInfo
from armnn_cl.options import Setup, Shapes
from armnn_cl.overflow import OverflowWatch
from armnn_cl.placement.report import Report
from armnn_cl.placement.rules import BACKENDS, GPU
from armnn_cl.placement.scheduler import StandIns, require_placed
from armnn_cl.plans import Plans
from armnn_cl.runtime import Timing
from armnn_cl.runtime.stage import Feed, checked_feed, checked_shapes
from armnn_cl.writing import Writer

if TYPE_CHECKING:  # a process that only runs a model never imports these
    from armnn_cl.analysis.profile import Profile
    from armnn_cl.analysis.tune import Tuning
    from armnn_cl.analysis.verify import Verification

TUNING_SECONDS = 300.0


class Executor:
    """A model that is loaded and ready to run. docs/api.md describes the arguments."""

    def __init__(
        self,
        model: ModelSource,
        backends: Sequence[str] = BACKENDS,
        device: int | str | None = None,
        target: str | None = None,
        precision: str = "fp32",
        input_shapes: Shapes | None = None,
        overrides: Mapping[str, str] | None = None,
        stand_ins: StandIns | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        tuning_file: str | os.PathLike[str] | None = None,
        *,
        signature: str | None = None,
    ) -> None:
        self._setup = setup = Setup(
            model,
            backends=backends,
            device=device,
            target=target,
            precision=precision,
            input_shapes=input_shapes,
            overrides=overrides,
            stand_ins=stand_ins,
            signature=signature,
            cache_dir=cache_dir,
            use_device=True,
        )
        if setup.warning:
            warnings.warn(setup.warning, stacklevel=2)
        self._origin = Origin(model, setup.model)
        self._options: dict[str, Any] = {
            "backends": setup.policy.backends,
            "device": device,
            "target": target,
            "precision": precision,
            "input_shapes": setup.shapes,
            "overrides": setup.policy.overrides,
            "stand_ins": setup.policy.stand_ins,
            "cache_dir": cache_dir and os.fspath(cache_dir),
            "tuning_file": tuning_file and os.fspath(tuning_file),
            "signature": signature,
        }
        self._tuning_path, self._closed = tuning_path(tuning_file), False
        _use_tuning(setup, self._tuning_path)
        self._lock = threading.Lock()
        _EXECUTORS.add(self)
        self._states: dict[str, Array] = {}
        self._overflow = OverflowWatch(precision == "fp16" and setup.gpu is not None)
        self.metadata = dict(setup.model.metadata)
        self.inputs = {
            name: replace(info, shape=setup.shapes.get(name, info.shape)) for name, info in setup.model.inputs.items()
        }
        forecast = setup.forecast({})
        require_placed(forecast.placements)
        self._plans = Plans(setup, forecast)
        first, last = forecast.stages[0], forecast.stages[-1]
        self._shapes = self._prepared = {name: tensor.shape for name, tensor in first.inputs.items()}
        varies = first.sequel is not None or any(None in info.shape for info in self.inputs.values())
        self.outputs = {
            name: _output_info(declared, None if last.sequel else last.outputs[name].info, varies)
            for name, declared in setup.model.outputs.items()
        }
        if not any(None in info.shape[1:] for info in self.inputs.values()):  # only a batch size is easy to guess
            self._plans.first(self._shapes, first)

    @property
    def report(self) -> Report:
        """Where each layer of the latest plan runs, and why."""
        return self._plans.report()

    def run(self, feed: Feed) -> dict[str, Array]:
        """Run on {input name: array}, or on one array. Returns {output name: array}."""
        arrays = checked_feed(feed, self.inputs)
        with self._lock:
            results = self._plans.run(arrays, self._states)
            self._overflow.check(arrays, results)
            return results

    def prepare(self, input_shapes: Shapes) -> None:
        """Plan and compile for these shapes ahead of the first run."""
        shapes = self._shapes | checked_shapes(input_shapes, self.inputs)
        with self._lock:
            self._plans.prepare(shapes)
            self._prepared = shapes

    def profile(self, feed: Feed, runs: int = 20) -> "Profile":
        """Time each step."""
        from armnn_cl.analysis.profile import profile

        arrays = checked_feed(feed, self.inputs)
        with self._lock:
            return profile(self._setup, self._plans, arrays, runs)

    def verify(self, feed: Feed, *, save: str | os.PathLike[str] | None = None) -> "Verification":
        """Compare each step on the device with the reference. The first wrong one is written to `save`."""
        from armnn_cl.analysis.verify import verify

        arrays = checked_feed(feed, self.inputs)
        Writer(self._origin.files()).check(save or None)
        with self._lock:
            self._require_kernels("verify")
            return verify(self._setup, self._plans, arrays, self._states, self._reopen, save)

    def tune(self, feed: Feed | None = None, *, budget: float = TUNING_SECONDS, progress: bool = False) -> "Tuning":
        """Find the fastest right kernels in about `budget` seconds, and store the choice for this and later loads.

        Without a feed it draws one, in the shapes that were last run or prepared.
        """
        from armnn_cl.analysis.trial import random_feed
        from armnn_cl.analysis.tune import tune

        with self._lock:
            self._require_kernels("tune")
            latest = self._plans.latest[0].network.inputs if self._plans.latest else {}
            shapes = self._prepared | {name: tensor.shape for name, tensor in latest.items()}
            if feed is None:
                feed = accepted_random_feed(self, random_feed(self.inputs, shapes))
            arrays = checked_feed(feed, self.inputs)
            file = TuningFile(self._tuning_path, self._setup)
            self._plans.clear()  # two more are about to be loaded, and these will be out of date
            try:
                return tune(self._setup, file, arrays, self._states, budget, progress)
            finally:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # a bad file has raised its error
                    _use_tuning(self._setup, self._tuning_path)

    def reset_state(self) -> None:
        """Set the model's variables back to their first values."""
        with self._lock:
            self._states.clear()

    def close(self) -> None:
        """Free the device's memory. The executor cannot run afterwards."""
        with self._lock:
            self._closed = True
            self._plans.close()

    def __getstate__(self) -> dict[str, Any]:
        """An executor pickles as its model and options. The copy opens its own device, and starts with fresh state."""
        return {"model": self._origin.portable(), **self._options}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Executor.__init__(self, **arguments)

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reopen(self, overrides: Mapping[str, str]) -> Setup:
        """What a user would get who added these overrides."""
        options = {name: value for name, value in self._options.items() if name != "tuning_file"}
        options["overrides"] = {**options["overrides"], **overrides}
        setup = Setup(self._origin.portable(), **options, use_device=True)
        assert setup.gpu and self._setup.gpu
        setup.gpu.preference = self._setup.gpu.preference
        return setup

    def _require_kernels(self, doing: str) -> None:
        """Refuse to do what would succeed only because there is nothing to look at."""
        if self._closed:
            raise Error("the executor is closed")
        if GPU not in self._setup.policy.backends:
            raise InputError(f"there is nothing to {doing}: {GPU} is not among the backends")
        if self._setup.gpu is None:
            raise DeviceError(f"there is nothing to {doing}: {self._setup.warning}")


_EXECUTORS: WeakSet[Executor] = WeakSet()


def _renew_locks() -> None:
    """A thread that held one as the process forked does not exist in the child."""
    for executor in _EXECUTORS:
        executor._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _use_tuning(setup: Setup, path: Path) -> None:
    """Make later loads take the stored choices. A bad file costs only speed."""
    if setup.gpu:
        setup.gpu.preference = None
        try:
            setup.gpu.preference = TuningFile(path, setup).preference()
        except InputError as error:
            warnings.warn(f"the kernels are not tuned: {error}", stacklevel=3)


def assumed_shapes(executor: Executor) -> Mapping[str, Shape]:
    """The inputs' shapes, with open sizes as they were assumed at load."""
    return executor._shapes


def accepted_random_feed(executor: Executor, drawn: dict[str, Array]) -> dict[str, Array]:
    """Return random inputs with their integers changed, if the model refuses them as indices or divisors."""
    from armnn_cl.analysis.drawn_feeds import accepted_feed

    return accepted_feed(executor._plans, executor.inputs, drawn)


def kernel_sources(executor: Executor, feed: Mapping[str, Array]) -> dict[str, str]:
    """The text of each kernel that a profile names."""
    timings: list[Timing] = []
    executor._plans.run(feed, {}, timings)
    return {timing.kernel: timing.source for timing in timings if timing.source}


def _output_info(declared: TensorInfo | None, found: TensorInfo | None, varies: bool) -> TensorInfo:
    """An output as it was found for the assumed sizes, unless those may vary and the model says how."""
    if declared and (found is None or (varies and None in declared.shape)):
        return declared
    if found and varies and declared is None:
        return replace(found, shape=(None,) * len(found.shape))
    return found or TensorInfo((), DataType.Float32)


def check(
    model: ModelSource,
    backends: Sequence[str] = BACKENDS,
    device: int | str | None = None,
    target: str | None = None,
    precision: str = "fp32",
    input_shapes: Shapes | None = None,
    overrides: Mapping[str, str] | None = None,
    stand_ins: StandIns | None = None,
    *,
    signature: str | None = None,
) -> Report:
    """Where each layer would run, and why. It needs OpenCL only if a device is named."""
    setup = Setup(
        model,
        backends=backends,
        device=device,
        target=target,
        precision=precision,
        input_shapes=input_shapes,
        overrides=overrides,
        stand_ins=stand_ins,
        signature=signature,
        use_device=device is not None,
    )
    return setup.report(setup.checked_forecast())


def load(model: ModelSource, *, signature: str | None = None) -> Network:
    """Read a model into a network. Open sizes take the values that the file gives as its default."""
    return open_model(model, signature).specialize({})
