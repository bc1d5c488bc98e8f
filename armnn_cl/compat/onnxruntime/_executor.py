"""The executor behind a session, which computes only the outputs that a run asks for."""

import functools
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from armnn_cl.api import Executor, edited_executor
from armnn_cl.errors import DeviceError, Error, OutOfMemoryError
from armnn_cl.model_file import ModelFile
from armnn_cl.placement.policy import REFERENCE
from armnn_cl.placement.report import Report

_MAX_PARTS = 8  # that stay loaded, each with buffers of its own


class SessionExecutor(Executor):
    """An executor with parts: the same model with fewer outputs or more inputs, which share its weights."""

    _latest_part: Executor | None = None

    @property
    def report(self) -> Report:
        """Where each layer of the latest run was, whichever part made it."""
        return self._latest_part.report if self._latest_part else super().report

    @property
    def file(self) -> ModelFile:
        """The model, with what the session's options change in it."""
        assert isinstance(self._setup.source, ModelFile)
        return self._setup.source

    @property
    def has_device(self) -> bool:
        """Whether GpuAcc has a device."""
        return self._setup.gpu is not None

    def can_leave_device_after(self, error: Exception) -> bool:
        """Return whether an error is the driver's, and CpuRef may take over."""
        if not isinstance(error, DeviceError) or isinstance(error, OutOfMemoryError) or not self.has_device:
            return False
        from armnn_cl.runtime.opencl.forking import is_forked

        return REFERENCE in self._setup.policy.backends and not is_forked()

    def run(self, feed: Any, *, keep: Collection[str] = ()) -> dict[str, Any]:
        """Run the whole model."""
        self._latest_part = None
        return super().run(feed, keep=keep)

    def part(self, outputs: Collection[str], overridden: Collection[str]) -> Executor:
        """Return what runs next: it gives only these outputs, and takes the `overridden` initializers as inputs."""
        key = frozenset(outputs), frozenset(overridden)
        if not overridden and len(key[0]) == len(self.outputs):
            return self
        with self._lock:
            if self._closed:
                raise Error("the executor is closed")
            if (part := self._parts.pop(key, None)) is None:
                part = edited_executor(self, replace(self.file.edits, outputs=key[0], inputs=key[1]))
            self._parts[key] = self._latest_part = part
            if len(self._parts) > _MAX_PARTS:
                del self._parts[next(iter(self._parts))]  # not closed, since another thread may be about to run it
            return part

    def close(self) -> None:
        """Free the device's memory, that of the parts too."""
        super().close()
        for part in self._parts.values():
            part.close()

    @functools.cached_property
    def _parts(self) -> dict[tuple[frozenset[str], frozenset[str]], Executor]:
        """The loaded parts. The one that was used last comes last."""
        return {}
