"""Describes the board and its driver for a bug report. It names no user, host, path or serial number."""

import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path

from armnn_cl.placement.targets import Target
from armnn_cl.runtime.opencl.devices import Device

_FOLDERS = re.compile(r"(?<![\w)<])(?:[A-Za-z]:)?(?:[/\\][^/\\:\n'\"]+)+[/\\]")


def describe(device: Device, target: Target) -> dict[str, str]:
    """Return the facts on which a driver's faults and speed may depend."""
    abilities = [f"{device.facts.compute_units} compute units", f"work-groups of {device.facts.limits.group_size}"]
    abilities += ["fp16 arithmetic"] * device.has_half + [f"{device.dot_product} dot product"] * bool(
        device.dot_product
    )
    packages = ", ".join(f"{name} {_version(name)}" for name in ("armnn-cl", "pyopencl", "numpy"))
    return {
        "board": _board(),
        "system": f"{_system()}, kernel {platform.release().partition('-')[0]}, {platform.machine()}",
        "device": str(device),
        "driver": f"{device.handle.version.strip()}; {device.handle.driver_version.strip()}",
        "abilities": ", ".join(abilities),
        "target": target.name,
        "software": f"Python {platform.python_version()}, {packages}",
    }


def without_folders(text: str) -> str:
    """Cut each path in a driver's message down to its last part, since the rest may name the user."""
    return _FOLDERS.sub("", text)


def _board() -> str:
    """A board's firmware names it. A PC is known by its processor."""
    with contextlib.suppress(OSError):
        return Path("/proc/device-tree/model").read_text(encoding="utf-8", errors="replace").rstrip("\0\n")
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8")):
            return found[1]
    return platform.processor() or "unknown"


def _system() -> str:
    with contextlib.suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


def _version(package: str) -> str:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return "(not installed)"
