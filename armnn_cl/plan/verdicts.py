"""Remembers which kernels were found right and which wrong on one device and driver."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from armnn_cl.plan.files import CacheFile, key_of
from armnn_cl.plan.format import Kernel, Plan
from armnn_cl.plan.refusals import Refusals
from armnn_cl.plan.store import code_fingerprint

MAX_VERDICTS = 20_000  # of one device; the oldest are forgotten, and their kernels checked again
EVERY_KERNEL = "*"  # the name under which a device is given up

Subject = tuple[str, bool]  # a kernel's name, and whether it is built without extensions
Findings = dict[Subject, str]  # what is wrong with each; nothing for a right one


def subject_of(kernel: Kernel) -> Subject:
    """Return what a verdict on this kernel is kept under."""
    return kernel.name, kernel.portable


def subject_of_plan(plan: Plan) -> Subject:
    """Return the entry that says that a plan was checked, even if no size or data could tell of some kernel."""
    return key_of(*map(subject_of, plan.kernels))[:24], False


class Verdicts:
    """The verdicts of one device, in a file among its programs. A new driver or a new armnn_cl starts afresh."""

    def __init__(self, cache: Path, *driver: str) -> None:
        self._file = CacheFile(cache, "programs", key_of("verdicts", code_fingerprint(), *driver))
        self.known = self._read()

    def trusts(self, plan: Plan) -> bool:
        """Return whether a plan may run without a check."""
        found = [self.known.get(subject_of(kernel)) for kernel in plan.kernels]
        if any(found) or any(self.known.get((EVERY_KERNEL, kernel.portable)) for kernel in plan.kernels):
            return False
        return None not in found or subject_of_plan(plan) in self.known

    def added_to(self, refusals: Refusals) -> Refusals:
        """Return the driver's own refusals together with the kernels that were found wrong."""
        wrong = {subject: why for subject, why in self.known.items() if why}
        given_up = {portable: why for (name, portable), why in wrong.items() if name == EVERY_KERNEL}
        return replace(refusals, wrong=wrong, everything=given_up | refusals.everything)

    def add(self, findings: Mapping[Subject, str]) -> None:
        """Store verdicts, with those that other processes have added meanwhile. If two race, one loses only time."""
        self.known = self._read() | self.known | dict(findings)
        self._write()

    def forget_wrong(self) -> None:
        """Give the kernels that were found wrong another chance."""
        if any(self.known.values()):
            self.known = {}  # a plan's entry would vouch for them
            self._write()

    def _read(self) -> Findings:
        with contextlib.suppress(msgspec.MsgspecError):
            return msgspec.msgpack.decode(self._file.read() or b"", type=Findings)
        return {}

    def _write(self) -> None:
        self._file.write(msgspec.msgpack.encode(dict(list(self.known.items())[-MAX_VERDICTS:])))
