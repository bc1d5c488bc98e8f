"""The public functions, and the executor."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from armnn_cl.analysis.profile import Profile, profile
from armnn_cl.errors import Error
from armnn_cl.graph import Network
from armnn_cl.importers import ModelSource, open_model
from armnn_cl.options import Setup, Shapes
from armnn_cl.report import Report
from armnn_cl.runtime import Feed, Plan, checked_feed, checked_shapes
from armnn_cl.scheduler import StandIns, place
from armnn_cl.support.rules import BACKENDS
from armnn_cl.tensor import Array, Shape

MAX_PLANS = 4  # input sizes that an executor keeps loaded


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
        self._lock = threading.Lock()
        self._plans: dict[tuple[Shape, ...], Plan] = {}
        self._states: dict[str, Array] = {}
        self._closed = False
        self._assumed = True
        self._latest = self._load(setup.specialize({}))

        self.metadata = dict(setup.model.metadata)
        self.inputs = {
            name: replace(info, shape=setup.shapes.get(name, info.shape)) for name, info in setup.model.inputs.items()
        }
        is_open = any(None in info.shape for info in self.inputs.values())
        declared = setup.model.outputs
        self.outputs = {
            name: declared[name] if is_open and None in declared[name].shape else tensor.info
            for name, tensor in self._latest.network.outputs.items()
        }

    @property
    def report(self) -> Report:
        """Where each layer of the latest plan runs, and why."""
        plan = self._latest
        return self._setup.report(plan.network, plan.placements, self._assumed)

    def run(self, feed: Feed) -> dict[str, Array]:
        """Run on {input name: array}, or on one array. Returns {output name: array}."""
        arrays = checked_feed(feed, self.inputs)
        with self._lock:
            return self._plan_for({name: array.shape for name, array in arrays.items()}).run(arrays, self._states)

    def prepare(self, input_shapes: Shapes) -> None:
        """Plan and compile for these shapes ahead of the first run."""
        shapes = checked_shapes(input_shapes, self.inputs)
        with self._lock:
            self._plan_for({name: tensor.shape for name, tensor in self._latest.network.inputs.items()} | shapes)

    def profile(self, feed: Feed, runs: int = 20) -> Profile:
        """Time each step."""
        arrays = checked_feed(feed, self.inputs)
        with self._lock:
            plan = self._plan_for({name: array.shape for name, array in arrays.items()})
            return profile(plan, arrays, runs, self._setup.device)

    def reset_state(self) -> None:
        """Set the model's variables back to their first values."""
        with self._lock:
            self._states.clear()

    def close(self) -> None:
        """Free the device's memory. The executor cannot run afterwards."""
        with self._lock:
            self._closed = True
            while self._plans:
                self._plans.popitem()[1].close()

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan_for(self, shapes: Mapping[str, Shape]) -> Plan:
        if self._closed:
            raise Error("the executor is closed")
        key = tuple(shapes[name] for name in self.inputs)
        if key in self._plans:
            self._latest = self._plans[key] = self._plans.pop(key)  # the dict is in order of use
        else:
            self._latest = self._load(self._setup.specialize(shapes))
        self._assumed = False
        return self._latest

    def _load(self, network: Network) -> Plan:
        plan = Plan(network, place(network, self._setup.policy, self._setup.target), self._setup.backends)
        self._plans[tuple(tensor.shape for tensor in network.inputs.values())] = plan
        if len(self._plans) > MAX_PLANS:
            self._plans.pop(next(iter(self._plans))).close()
        return plan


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
    network = setup.specialize({})
    return setup.report(network, place(network, setup.policy, setup.target), assumed=True)


def load(model: ModelSource, *, signature: str | None = None) -> Network:
    """Read a model into a network. Open sizes take the values that the file gives as its default."""
    return open_model(model, signature).specialize({})
