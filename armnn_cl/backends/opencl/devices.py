"""Lists the OpenCL devices, and picks one."""

import contextlib
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl

from armnn_cl.backends.opencl import drivers, pocl
from armnn_cl.errors import DeviceError
from armnn_cl.support.targets import DeviceFacts, Limits

_DISCOVERY = threading.Lock()
_DOT_PRODUCTS = {
    "cl_arm_integer_dot_product_accumulate_int8": "arm_dot_acc",
    "cl_arm_integer_dot_product_int8": "arm_dot",
    "cl_khr_integer_dot_product": "Khronos",
}


@contextlib.contextmanager
def driver_errors(doing: str) -> Iterator[None]:
    """Turn the driver's errors into DeviceError."""
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"the OpenCL driver failed to {doing}: {error}") from error


@dataclass(frozen=True)
class Device:
    """A device and what its driver says of it."""

    handle: cl.Device
    facts: DeviceFacts
    platform: str
    extensions: frozenset[str]
    shares_memory: bool

    @property
    def is_pocl_cpu(self) -> bool:
        """Whether kernels are compiled by PoCL for this machine's processor."""
        return self.platform == pocl.PLATFORM and self.facts.is_cpu

    @property
    def maps_buffers(self) -> bool:
        """Whether inputs and outputs go through mapped buffers. On a CPU a queued copy is as cheap, and waits less."""
        return self.shares_memory and not self.facts.is_cpu

    @property
    def has_half(self) -> bool:
        """Whether it computes with halves."""
        return "cl_khr_fp16" in self.extensions

    @property
    def has_vnni(self) -> bool:
        """Whether it is a processor with AVX-512's 8-bit dot product."""
        return self.is_pocl_cpu and "avx512_vnni" in pocl.host_features()

    @property
    def dot_product(self) -> str | None:
        """The best 8-bit dot product that it has."""
        listed = (name for extension, name in _DOT_PRODUCTS.items() if extension in self.extensions)
        return next(listed, "VNNI" if self.has_vnni else None)

    @property
    def prelude(self) -> str:
        """Takes back the macros of extensions that the device lacks: some compilers define all that they know."""
        return "".join(f"#undef {name}\n" for name in ("cl_khr_fp16", *_DOT_PRODUCTS) if name not in self.extensions)

    @property
    def build_options(self) -> list[str]:
        """What this device's compiler needs to be told."""
        options = ["-DARMNN_CL_VNNI"] if self.has_vnni else []
        if self.platform == "Oclgrind":
            options.append("-cl-opt-disable")  # its check for uninitialized values stops at optimized divisions
        if self.dot_product == "Khronos" and self.handle.version.startswith("OpenCL 3"):
            options += ["-cl-std=CL3.0", "-cl-uniform-work-group-size"]  # OpenCL C 1.2 hides its built-in
        return options

    def __str__(self) -> str:
        return f"{self.facts.name} ({self.platform})"


def list_devices(cache: Path) -> list[Device]:
    """Every usable device, the best first. The drivers read their settings, `cache` too, at the first call only."""
    handles: list[cl.Device] = []
    with _DISCOVERY, drivers.environment(drivers.loader_settings() | pocl.settings(cache)):
        with contextlib.suppress(cl.Error):
            for platform in cl.get_platforms():
                with contextlib.suppress(cl.Error):  # a platform without devices, such as Rusticl that is not enabled
                    handles += platform.get_devices()
        with driver_errors("describe a device"):
            for handle in handles:
                pocl.name_processor(handle)
            devices = [_describe(handle) for handle in handles if handle.available and handle.compiler_available]
    return sorted(devices, key=_merit, reverse=True)


def choose_device(devices: list[Device], wanted: int | str | None) -> Device:
    """The device with this index or with this in its name, or else the best."""
    if not devices:
        raise DeviceError(f"there is no OpenCL device. {' '.join(drivers.diagnose())}")
    for index, device in enumerate(devices):
        by_index = isinstance(wanted, int) or str(wanted).isdecimal()
        if wanted is None or (str(wanted) == str(index) if by_index else str(wanted).lower() in _names(device)):
            return device
    listed = "; ".join(f"{index}: {device}" for index, device in enumerate(devices))
    raise DeviceError(f"there is no OpenCL device {wanted!r}; the devices are {listed}")


def _names(device: Device) -> str:
    return f"{device} {device.handle.platform.version}".lower()


def _describe(handle: cl.Device) -> Device:
    sides = handle.max_work_item_sizes
    images = (handle.image2d_max_width, handle.image2d_max_height) if handle.image_support else (0, 0)
    limits = Limits(
        handle.max_work_group_size, (sides[0], sides[1]), handle.local_mem_size, handle.max_mem_alloc_size, images
    )
    is_cpu = bool(handle.type & cl.device_type.CPU)
    facts = DeviceFacts(
        handle.name.strip(), handle.vendor, is_cpu, handle.max_compute_units, handle.native_vector_width_float, limits
    )
    extensions = frozenset(handle.extensions.split())
    return Device(handle, facts, handle.platform.name.strip(), extensions, bool(handle.host_unified_memory))


def _merit(device: Device) -> tuple[object, ...]:
    """GPUs with their own memory, then other GPUs, then CPU runtimes: the newest PoCL, for which `cpu` is tuned."""
    if not device.facts.is_cpu:
        return True, not device.shares_memory, device.facts.compute_units * device.handle.max_clock_frequency
    version = [int(number) for number in re.findall(r"\d+", device.handle.driver_version)[:2]]
    return False, device.platform == pocl.PLATFORM, version
