"""The public functions, and the executor."""

import contextlib
import copy
import os
import threading
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakSet

import numpy as np

from armnn_cl.analysis.tuning_file import TuningFile, tuning_path
from armnn_cl.errors import DeviceError, Error, InputError, UnsupportedError
from armnn_cl.ir.edits import Edits
from armnn_cl.ir.generator import GENERATOR, first_state
from armnn_cl.ir.graph import Network
from armnn_cl.ir.interface import Interface
from armnn_cl.ir.pictures import Picture, level_table, scaling_of, sized
from armnn_cl.ir.tensor import Array, Shape
from armnn_cl.model_file import ModelFile, ModelSource
from armnn_cl.options import Setup, Shapes
from armnn_cl.overflow import OverflowWatch
from armnn_cl.overlapping import SecondLane
from armnn_cl.placement.policy import BACKENDS, GPU, REFERENCE, StandIns
from armnn_cl.placement.report import Report
from armnn_cl.plan.layers import SizedGraph
from armnn_cl.plans import Plans
from armnn_cl.runtime.feeds import Feed, checked_feed, checked_shapes
from armnn_cl.runtime.timing import Timing
from armnn_cl.runtime.values import Value

if TYPE_CHECKING:  # a process that only runs a model never imports these
    from armnn_cl.analysis.profile import Profile
    from armnn_cl.analysis.tune import Tuning
    from armnn_cl.analysis.verify import Verification

TUNING_SECONDS = 300.0


class Executor:
    """A model that is loaded and ready to run. docs/api.md describes the arguments."""

    def __init__(
        self,
        model: ModelSource | ModelFile,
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
        seed: int | None = None,
        pictures: Mapping[str, Picture] | None = None,
    ) -> None:
        if seed is not None and (isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0):
            raise InputError(f"seed is {seed!r}; must be None or an integer that is not negative")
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
            pictures=pictures,
            use_device=True,
        )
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
            "seed": seed,
            "pictures": setup.pictures,
        }
        self._tuning_path, self._closed = tuning_path(tuning_file), False
        self._lock = threading.Lock()
        self._states: dict[str, Value] = {GENERATOR: first_state(seed)}
        self._overflow = OverflowWatch(precision == "fp16" and setup.gpu is not None)
        with setup.compiling():
            self._open_plans()
            _EXECUTORS.add(self)
            if setup.warning:
                warnings.warn(setup.warning, stacklevel=2)
            self._load()

    @property
    def report(self) -> Report:
        """Where each layer of the latest run was, and why; or before any run, where it will be."""
        return self._plans.report() if self._plans.latest else copy.deepcopy(self._summary.report)

    @overload
    def run(self, feed: Feed) -> dict[str, Array]: ...
    @overload
    def run(self, feed: Feed, *, keep: Collection[str]) -> dict[str, Any]: ...
    def run(self, feed: Feed, *, keep: Collection[str] = ()) -> dict[str, Any]:
        """Run on {input name: array}, or on one array, and return {output name: array}.

        The outputs that `keep` names stay on the device, as `DeviceArray`s.
        """
        values = checked_feed(feed, self.inputs, self._summary.any_rank, self.pictures)
        kept = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else None
        if kept is None or not all(isinstance(name, str) and name in self.outputs for name in kept):
            raise InputError(f"keep is {keep!r}; must list some of the outputs {list(self.outputs)}")
        results = self._second_lane.run(values, self._states, set(kept)) if self._lock.locked() else None
        if results is None:
            with self._lock:
                results = self._plans.run(values, self._states, keep=set(kept))
        self._overflow.check(values, results)
        return results

    def prepare(self, input_shapes: Mapping[str, Sequence[int]]) -> None:
        """Plan and compile for these shapes, so that a run with them has nothing left to compile."""
        shapes = self._summary.shapes | checked_shapes(input_shapes, self.inputs, self._summary.any_rank, self.pictures)
        with self._lock:
            self._plans.prepare(shapes)
            self._prepared = shapes

    def profile(self, feed: Feed, runs: int = 20) -> "Profile":
        """Time each step."""
        from armnn_cl.analysis.profile import profile

        arrays = self._arrays(feed)
        with self._lock:
            return profile(self._setup, self._plans, arrays, runs)

    def verify(self, feed: Feed, *, save: str | os.PathLike[str] | None = None) -> "Verification":
        """Compare each step on the device with the reference. The first wrong one is written to `save`."""
        from armnn_cl.analysis.verify import verify
        from armnn_cl.writing import Writer

        arrays, source = self._arrays(feed), self._setup.source
        Writer(source.files() if isinstance(source, ModelFile) else ()).check(save or None)
        with self._lock:
            self._require_kernels("verify")
            return verify(self._setup, self._plans.tuned, arrays, self._states, self._reopen, save)

    def tune(self, feed: Feed | None = None, *, budget: float = TUNING_SECONDS, progress: bool = False) -> "Tuning":
        """Find the fastest right kernels in about `budget` seconds, and store the choice for this and later loads.

        Without a feed it draws one, in the shapes that were last run or prepared.
        """
        from armnn_cl.analysis.trial import random_feed
        from armnn_cl.analysis.tune import tune

        with self._lock, self._setup.compiling():
            self._require_kernels("tune")
            latest = self._plans.latest[0].inputs if self._plans.latest else {}
            shapes = self._prepared | {name: tensor.shape for name, tensor in latest.items()}
            arrays = self._arrays(
                accepted_random_feed(self, random_feed(self.inputs, shapes)) if feed is None else feed
            )
            file = TuningFile(self._tuning_path, self._setup)
            self._second_lane.close()
            self._plans.close()  # two more are about to be loaded, and these will be out of date
            try:
                return tune(self._setup, file, arrays, self._states, budget, progress)
            finally:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # a bad file has raised its error
                    self._open_plans()
                self._prepared = {name: array.shape for name, array in arrays.items()}

    def reset_state(self) -> None:
        """Set the model's variables back to their first values. Random numbers go on."""
        with self._lock:
            for name in self._states.keys() - {GENERATOR}:  # in place, since the fronts share the mapping
                del self._states[name]

    def close(self) -> None:
        """Free the device's memory. The executor cannot run afterwards."""
        with self._lock:
            self._closed = True
            self._second_lane.close()
            self._plans.close()

    def __getstate__(self) -> dict[str, Any]:
        """An executor pickles as its model and options. The copy opens its own device, and starts with fresh state."""
        return {"model": _portable(self._setup.source), **self._options}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Executor.__init__(self, **arguments)

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reopen(self, overrides: Mapping[str, str]) -> Setup:
        """Return what a user would get who added these overrides."""
        options = {name: value for name, value in self._options.items() if name not in ("tuning_file", "seed")}
        options["overrides"] = {**options["overrides"], **overrides}
        return Setup(self._setup.source, **options, use_device=True)

    def _load(self) -> None:
        """Describe the model, and load the plans that a first run is likely to need."""
        assert self._store.catalog.summary
        self._summary = summary = self._store.catalog.summary
        self.metadata = dict(summary.metadata)
        self.inputs = {name: declared.info() for name, declared in summary.inputs.items()}
        self.outputs = {name: declared.info() for name, declared in summary.outputs.items()}
        self._prepared = summary.shapes
        own = self.inputs | {name: declared.info() for name, declared in summary.pictures.items()}
        self.pictures: dict[str, Picture] = {
            name: sized(picture, own[name]) for name, picture in self._setup.pictures.items()
        }
        for name, picture in self.pictures.items():
            if level_table(own[name], scaling_of(picture))[1]:
                warnings.warn(
                    f"scaled pixels are cut off to fit input {name!r}, {own[name]}; check mean and std", stacklevel=3
                )
        if not summary.any_rank and not any(None in info.shape[1:] for info in own.values()):
            # Only a batch is easy to guess, and loading never fails for a guess.
            guessed = any(None in info.shape for info in own.values())
            with contextlib.suppress(*(InputError, UnsupportedError) if guessed else ()):
                self._plans.prepare(summary.shapes, summary.report.notes)

    def _open_plans(self) -> None:
        """Take the stored tuning, and the plans that were stored for it. A bad tuning file costs only speed."""
        tuned = {}
        if self._setup.gpu:
            try:
                tuned = TuningFile(self._tuning_path, self._setup).choices()
            except InputError as error:
                warnings.warn(f"the kernels are not tuned: {error}", stacklevel=3)
        self._store = self._setup.open_store(tuned)
        self._plans, self._second_lane = Plans(self._setup, tuned, self._store), SecondLane(self._setup, tuned)

    def _arrays(self, feed: Feed) -> dict[str, Array]:
        values = checked_feed(feed, self.inputs, self._summary.any_rank, self.pictures)
        return {name: np.asarray(value) for name, value in values.items()}

    def _require_kernels(self, doing: str) -> None:
        """Refuse to do what would succeed only because there is nothing to look at."""
        if self._closed:
            raise Error("the executor is closed")
        if GPU not in self._setup.policy.backends:
            raise InputError(f"there is nothing to {doing}: {GPU} is not among the backends")
        if self._setup.gpu is None:
            raise DeviceError(f"there is nothing to {doing}: {self._setup.warning}")


_EXECUTORS: WeakSet[Executor] = WeakSet()


def _after_fork() -> None:
    """A thread that held a lock does not exist in the child, which must not repeat its parent's entropy either."""
    for executor in _EXECUTORS:
        executor._lock, executor._second_lane.lock = threading.Lock(), threading.Lock()
        if executor._options["seed"] is None:
            executor._states[GENERATOR] = first_state(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _portable(source: ModelFile | Network) -> ModelSource:
    """Return a model in a form that needs none of this machine's files, if it has one."""
    if isinstance(source, Network):
        return source
    if not source.edits and (not source.external or source.path is None):
        return source.contents.read()
    from armnn_cl.importers.onnx.editing import whole_model

    try:
        return whole_model(source)
    except UnsupportedError:
        if source.edits or source.path is None:
            raise
        return source.path


def edited_executor(executor: Executor, edits: Edits) -> Executor:
    """Return an executor for the model with other edits, which shares this one's lock, state and weights."""
    other = Executor.__new__(Executor)
    for name in ("_options", "_tuning_path", "_closed", "_lock", "_states", "_overflow"):
        setattr(other, name, getattr(executor, name))
    other._setup = executor._setup.edited(edits)
    with other._setup.compiling():
        other._open_plans()
        other._load()
    _EXECUTORS.add(other)
    return other


def onnx_interface(executor: Executor) -> Interface:
    """Return what an ONNX file says of itself. It is stored with the plans, so that a warm load needs no onnx."""
    catalog, source = executor._store.catalog, executor._setup.source
    if catalog.interface is None:
        from armnn_cl.importers.onnx.editing import message_of
        from armnn_cl.importers.onnx.interface import read_interface

        assert isinstance(source, ModelFile)
        catalog.interface = read_interface(message_of(source), executor.outputs)
        executor._store.save_catalog()
    return catalog.interface


def latest_graphs(executor: Executor) -> list[SizedGraph]:
    """Return the stages of the latest run, at its sizes."""
    return executor._plans.latest


def assumed_shapes(executor: Executor) -> Mapping[str, Shape]:
    """Return the inputs' shapes, with open sizes as they were assumed at load."""
    return executor._summary.shapes


def accepted_random_feed(executor: Executor, drawn: dict[str, Array]) -> dict[str, Array]:
    """Return random inputs with their integers changed, if the model refuses them as indices or divisors."""
    from armnn_cl.analysis.drawn_feeds import accepted_feed

    return accepted_feed(executor._plans, executor.inputs, drawn)


def kernel_sources(executor: Executor, feed: Mapping[str, Array]) -> dict[str, str]:
    """Return the text of each kernel that a profile names."""
    timings: list[Timing] = []
    executor._plans.run(feed, {}, timings)
    return {timing.kernel: timing.source for timing in timings if timing.source}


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
    return setup.check()


def load(model: ModelSource, *, signature: str | None = None) -> Network:
    """Read a model into a network. Open sizes take the values that `check` assumes."""
    from armnn_cl.importers import specialize

    setup = Setup(model, backends=[REFERENCE], signature=signature, use_device=False)
    return specialize(setup.compiler.model, setup.compiler.forecast().shapes)
