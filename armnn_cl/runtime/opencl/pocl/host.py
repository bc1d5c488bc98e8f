"""What PoCL needs from its host program."""

import ctypes
import functools
import os
from pathlib import Path

import pyopencl as cl

from armnn_cl.runtime.opencl.pocl import workspace

PLATFORM = "Portable Computing Language"
# The one build that PyPI has, which the `pocl` extra pins, as it describes itself on a processor that it does not know.
_PYPI_BUILD = ("3.0-rc2", "OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic", "LLVM 14.0.6")
_PROCESSOR_NAME_OFFSET = 640  # of `llvm_cpu` in that build's device structure


@functools.cache
def host_features() -> frozenset[str]:
    """Return the processor's feature flags, where the system lists them."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        return frozenset()
    return frozenset(next((line for line in lines if line.startswith("flags")), "").split())


def settings(cache: Path) -> dict[str, str]:
    """Return the variables that PoCL reads as it starts, apart from those that the user has set."""
    chosen = {}
    if "POCL_CACHE_DIR" not in os.environ and (folder := workspace.choose(cache)):
        chosen["POCL_CACHE_DIR"] = str(folder)
    # Its threads sleep between kernels, and Linux then tends to wake them all on one core. It pins thread n to core n,
    # which is right only if the process may use every core and has a thread for each.
    whole_machine = hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == os.cpu_count()
    if whole_machine and not {"POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"} & os.environ.keys():
        chosen["POCL_AFFINITY"] = "1"
    return {name: value for name, value in chosen.items() if name not in os.environ}


def name_processor(device: cl.Device) -> None:
    """Let PyPI's PoCL compile on processors newer than its LLVM, such as AMD's Zen 5.

    It calls them "generic", a name that its compiler then refuses, and no setting overrides that. So the name is
    replaced where the driver keeps it, by a shorter or equally long one for the same instruction set.
    """
    driver, version, compiler = _PYPI_BUILD
    if (device.driver_version, device.version) != (driver, version) or compiler not in device.platform.version:
        return
    address = ctypes.c_void_p.from_address(device.int_ptr + _PROCESSOR_NAME_OFFSET).value
    if address and ctypes.string_at(address) == b"generic":
        features = host_features()
        name = b"skx\0" if "avx512vl" in features else b"haswell\0" if "avx2" in features else b"nehalem\0"
        ctypes.memmove(address, name, len(name))
