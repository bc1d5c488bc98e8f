"""Turns a user's options into a model, a policy, a target and backends."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from armnn_cl.errors import InputError, ModelError
from armnn_cl.folders import cache_folder
from armnn_cl.importers import ModelSource, open_model
from armnn_cl.ir.graph import Model, Network, Node, guessed_stages
from armnn_cl.ir.tensor import Shape
from armnn_cl.placement.report import Report, make_report, segments_of
from armnn_cl.placement.rules import BACKENDS, GPU, REFERENCE
from armnn_cl.placement.scheduler import Placement, Policy, StandIns, check_overrides, place
from armnn_cl.placement.targets import Target, load_target, target_for
from armnn_cl.runtime import Backend
from armnn_cl.runtime.reference import ReferenceBackend
from armnn_cl.runtime.stage import checked_shapes

if TYPE_CHECKING:
    from armnn_cl.runtime.opencl.backend import OpenCLBackend

Shapes = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Forecast:
    """A model's stages and their placement before any run, and what had to be assumed for them."""

    stages: list[Network]
    placements: dict[Node, Placement]
    notes: list[str]


class Setup:
    """A model with the options that decide how it runs. It opens a device only if `use_device` says so."""

    def __init__(
        self,
        model: ModelSource,
        *,
        backends: Sequence[str] = BACKENDS,
        device: int | str | None = None,
        target: str | None = None,
        precision: str = "fp32",
        input_shapes: Shapes | None = None,
        overrides: Mapping[str, str] | None = None,
        stand_ins: StandIns | None = None,
        signature: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        use_device: bool,
    ) -> None:
        listed = (backends,) if isinstance(backends, str) else tuple(dict.fromkeys(backends))
        self.policy = Policy(listed, precision, dict(overrides or {}), dict(stand_ins or {}))
        self.target: Target | None = load_target(target or "generic")
        self.model: Model = open_model(model, signature)
        self.shapes = checked_shapes(input_shapes or {}, self.model.inputs)
        self.backends: dict[str, Backend] = {REFERENCE: ReferenceBackend(self.policy.stand_ins)}
        self.device: str | None = None
        self.gpu: OpenCLBackend | None = None
        self.warning: str | None = None
        if GPU not in listed:
            self.target = None
        elif use_device:
            self._open(device, target, cache_folder(cache_dir))

    def specialize(self, shapes: Mapping[str, Shape]) -> Network:
        """The network for these shapes. If only the model's own sizes work, the fault is the input's."""
        try:
            return self.model.specialize(self.shapes | dict(shapes))
        except ModelError as error:
            self.model.specialize({})
            raise InputError(f"the model cannot take the shapes {self.shapes | dict(shapes)}: {error}") from None

    def place(self, network: Network) -> dict[Node, Placement]:
        """Where each node runs."""
        return place(network.nodes, self.policy, self.target)

    def forecast(self, shapes: Mapping[str, Shape]) -> Forecast:
        """The stages that a run would have, if the data that decides them were as the importer guesses."""
        first, stages = self.specialize(shapes), []
        with contextlib.suppress(ModelError):
            for stage in guessed_stages(first):
                stages.append(stage)
        notes = [
            f"input {name!r} has open sizes; this is for the shape {first.inputs[name].shape}"
            for name, info in self.model.inputs.items()
            if None in info.shape and name not in self.shapes | dict(shapes)
        ]
        notes += [
            f"{name.partition(':')[2]!r} decides what follows; this is for {guess.ravel()[:8].tolist()}"
            for stage in stages
            for name, guess in (stage.sequel.guesses.items() if stage.sequel else ())
        ]
        if stages[-1].sequel:
            notes.append("the layers behind that are missing here, since they depend on its real value")
        nodes = [node for stage in stages for node in stage.nodes]
        reached = {node.name for node in nodes}
        nodes += [node for node in self.model.unknown if node.name not in reached]
        if first.sequel is None:  # otherwise it may name a layer of another branch
            check_overrides(self.policy, nodes)
        return Forecast(stages, place(nodes, self.policy, self.target), notes)

    def checked_forecast(self) -> Forecast:
        """The forecast for `check`, which raises as a load would if the tensors do not fit a device that is open."""
        forecast = self.forecast({})
        if self.gpu:
            parts = segments_of(forecast.stages[0], forecast.placements)
            self.gpu.require_room([part for part in parts if part.backend == GPU])
        return forecast

    def report(self, forecast: Forecast) -> Report:
        """The report of some stages and their placement."""
        target, placements, notes = self.target, forecast.placements, forecast.notes
        nearest = (
            [f"no profile is made for this device; the nearest is {target.name}"] if target and target.guessed else []
        )
        return make_report(
            forecast.stages,
            placements,
            device=self.device,
            target=target.name if target else None,
            precision=self.policy.precision,
            notes=[*notes, *nearest],
        )

    def _open(self, wanted: int | str | None, target: str | None, cache: Path) -> None:
        from armnn_cl.runtime.opencl.backend import OpenCLBackend
        from armnn_cl.runtime.opencl.devices import choose_device, list_devices
        from armnn_cl.runtime.opencl.drivers import diagnose

        devices = list_devices(cache)
        if not devices and wanted is None and REFERENCE in self.policy.backends:
            self.target = None
            self.warning = f"there is no OpenCL device, so CpuRef runs every layer, in numpy. {' '.join(diagnose())}"
            return
        device = choose_device(devices, wanted)
        self.device, self.target = str(device), target_for(device.facts, target)
        self.gpu = self.backends[GPU] = OpenCLBackend(device, self.target, self.policy, cache)
        if wanted is None and device.facts.is_cpu:
            self.warning = f"GpuAcc runs on a CPU: {device}. {' '.join(diagnose())}"
