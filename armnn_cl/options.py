"""Turns a user's options into a policy, a target, a device, and a compiler that is made only when it is needed."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from armnn_cl.errors import ModelError
from armnn_cl.folders import cache_folder
from armnn_cl.ir.edits import Edits
from armnn_cl.ir.graph import Network
from armnn_cl.ir.pictures import Picture, checked_pictures
from armnn_cl.model_file import ModelFile, ModelSource
from armnn_cl.placement.policy import BACKENDS, GPU, REFERENCE, Policy, StandIns
from armnn_cl.placement.report import Report
from armnn_cl.placement.targets import Target, load_target, target_for
from armnn_cl.plan.store import PlanStore
from armnn_cl.runtime.constants import HostConstants
from armnn_cl.runtime.feeds import checked_open_shapes

if TYPE_CHECKING:  # a warm load imports no part of the compiler, and one without a device no OpenCL
    from armnn_cl.compiler.driver import Compiler
    from armnn_cl.runtime.opencl.backend import OpenCLBackend

Shapes = Mapping[str, Sequence[int | None]]


class Setup:
    """A model with the options that decide how it runs. It opens a device only if `use_device` says so."""

    def __init__(
        self,
        model: ModelSource | ModelFile,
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
        pictures: Mapping[str, Picture] | None = None,
        use_device: bool,
    ) -> None:
        listed = (backends,) if isinstance(backends, str) else tuple(dict.fromkeys(backends))
        self.policy = Policy(listed, precision, dict(overrides or {}), dict(stand_ins or {}))
        self.target: Target | None = load_target(target or "generic")
        self.source = model if isinstance(model, Network | ModelFile) else ModelFile(model)
        self.shapes, self._signature = checked_open_shapes(input_shapes or {}), signature
        self.pictures = checked_pictures(pictures)
        self._cache, self.constants = cache_folder(cache_dir), HostConstants()
        self._compiler: Compiler | None = None
        self._compiler_users = 0
        self.device: str | None = None
        self.gpu: OpenCLBackend | None = None
        self.warning: str | None = None
        if GPU not in listed:
            self.target = None
        elif use_device:
            self._open(device, target)

    @property
    def compiler(self) -> "Compiler":
        """The compiler, which holds the model as it was imported."""
        if self._compiler is None:
            from armnn_cl.compiler.driver import Compiler
            from armnn_cl.importers import BuiltModel, open_model
            from armnn_cl.importers.pictures import with_own_scalings

            model = open_model(self.source, self._signature, self.policy.stand_ins.keys())
            if isinstance(model, BuiltModel):
                self.source = model.network  # the caller may go on to change theirs
            is_part = isinstance(self.source, ModelFile) and bool(self.source.edits.outputs)
            pictures = with_own_scalings(self.pictures, model, self.source, self._signature)
            self._compiler = Compiler(model, self.shapes, self.policy, self.target, is_part, pictures)
        return self._compiler

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Keep the compiler until the outermost of these blocks ends. Then the weights exist only in the plans."""
        self._compiler_users += 1
        try:
            yield
        finally:
            self._compiler_users -= 1
            if not self._compiler_users and not isinstance(self.source, Network):
                self._compiler = None

    def edited(self, edits: Edits) -> "Setup":
        """Return a setup for the model with other edits, which shares this one's device and weights."""
        assert isinstance(self.source, ModelFile)
        other = copy.copy(self)
        other.source, other._compiler, other._compiler_users = self.source.edited(edits), None, 0
        return other

    def with_own_queue(self) -> "Setup":
        """Return a setup that shares this one's weights, and whose plans may run beside this one's."""
        other = copy.copy(self)
        other.gpu, other._compiler, other._compiler_users = self.gpu and self.gpu.with_own_queue(), None, 0
        return other

    def check(self) -> Report:
        """Return where each layer would run. It raises as a load would if the tensors do not fit an open device."""
        found = self.compiler.forecast()
        if self.gpu and found.stages:
            self.gpu.require_room(self.compiler.buffer_sizes(found.stages[0]))
        return self.compiler.report(found, self.device)

    def open_store(self, tuned: Mapping[str, str]) -> PlanStore:
        """Return the stored plans for this model, these options and this tuning. It has the model's summary."""
        if isinstance(file := self.source, Network):
            store = PlanStore(None)
        else:
            policy, joins = self.policy, bool(self.gpu and self.gpu.joins_launches)
            chosen = policy.backends, policy.precision, sorted(policy.overrides.items()), sorted(policy.stand_ins)
            identity: tuple[object, ...] = (
                self._signature,
                sorted(self.shapes.items()),
                self.target,
                self.device,
                joins,
                file.edits.key(),
            )
            pictures = {name: (x.format, x.fit, x.mean, x.std) for name, x in self.pictures.items()}
            identity += (sorted(pictures.items()),)
            store = main = PlanStore(self._cache, file.contents.digest, *chosen, *identity, sorted(tuned.items()))
            if main.catalog.external:
                with contextlib.suppress(ModelError):  # the importer says better what is wrong with them
                    store = main.with_external_data(file.external_digests(main.catalog.external))
        if store.catalog.summary is None:
            summary = self.compiler.summary(self.device)
            if isinstance(file, ModelFile) and file.external:
                main.catalog.external = list(file.external)
                main.save_catalog()
                store = main.with_external_data(file.external_digests(file.external))
            store.catalog.summary = summary
            store.save_catalog()
        return store

    def _open(self, wanted: int | str | None, target: str | None) -> None:
        from armnn_cl.runtime.opencl.backend import OpenCLBackend
        from armnn_cl.runtime.opencl.devices import choose_device, survey

        found = survey(self._cache)
        if not found.usable and wanted is None and REFERENCE in self.policy.backends:
            self.target = None
            problems = " ".join(found.problems())
            self.warning = f"there is no OpenCL device, so CpuRef runs every layer, in numpy. {problems}"
            return
        device = choose_device(found.usable, wanted, found.unusable)
        self.device, self.target = str(device), target_for(device.facts, target)
        self.gpu = OpenCLBackend(device, self.target, self._cache)
        if wanted is None and device.facts.is_cpu:
            self.warning = f"GpuAcc runs on a CPU: {device}. {' '.join(found.problems())}"
