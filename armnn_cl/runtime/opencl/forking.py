"""Keeps a forked child away from its parent's driver, whose threads and locks the fork did not copy."""

import ctypes
import os
from weakref import WeakSet

from armnn_cl.errors import DeviceError

_opener: int | None = None  # the process that started the drivers
_holders: WeakSet[object] = WeakSet()


def note_open(is_open: bool) -> None:
    """Record whether this process has started a driver."""
    global _opener
    _opener = os.getpid() if is_open else None


def is_forked() -> bool:
    """Return whether an ancestor started the drivers."""
    return _opener is not None and _opener != os.getpid()


def require_unforked() -> None:
    """Fail where a call to the driver might hang."""
    if is_forked():
        raise DeviceError(
            "OpenCL cannot be used in a process that was forked after its parent had opened a device. Start workers "
            'with multiprocessing.get_context("spawn") or "forkserver" (mp_context= of a ProcessPoolExecutor), '
            "or fork before the first executor is made, or use threads"
        )


def spare_in_children(holder: object) -> None:
    """Never free this in a forked child, not even at its exit: that would call the driver for each object in it."""
    _holders.add(holder)


def _pin_holders() -> None:
    for holder in _holders:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pin_holders)
