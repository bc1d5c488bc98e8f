"""Lists the OpenCL devices, and picks one."""

import contextlib
import ctypes
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl

from armnn_cl.errors import DeviceError, OutOfMemoryError
from armnn_cl.placement.targets import DeviceFacts, Limits
from armnn_cl.runtime.opencl import drivers, forking
from armnn_cl.runtime.opencl.pocl import host as pocl

_DISCOVERY = threading.Lock()
_DOT_PRODUCTS = {
    "cl_arm_integer_dot_product_accumulate_int8": "arm_dot_acc",
    "cl_arm_integer_dot_product_int8": "arm_dot",
    "cl_khr_integer_dot_product": "Khronos",
}
_EXTENSIONS = ("cl_khr_fp16", *_DOT_PRODUCTS)
_KHRONOS_DOT_FEATURE = "__opencl_c_integer_dot_product_input_4x8bit"
_DOT_ACCELERATION = 0x1074  # CL_DEVICE_INTEGER_DOT_PRODUCT_ACCELERATION_PROPERTIES_8BIT_KHR
_OLDEST_VERSION = (1, 2)
_OPTIONAL = (*_EXTENSIONS, "ARMNN_CL_VNNI", "__SSE2__", "__SSE4_1__", "__AVX2__", "__AVX512BW__", "__ARM_NEON")
# A source that starts with this takes the portable branch of each `#if`, and is built as plain OpenCL C 1.2.
PORTABLE = "".join(f"#undef {name}\n" for name in (*_OPTIONAL, _KHRONOS_DOT_FEATURE))
_NO_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY)


@contextlib.contextmanager
def driver_errors(doing: str) -> Iterator[None]:
    """Turn the driver's errors into DeviceError. Every use of the driver is inside this."""
    forking.require_unforked()
    try:
        yield
    except cl.Error as error:
        if error.code in _NO_MEMORY:
            raise OutOfMemoryError(f"the device has too little free memory to {doing}: {error}") from error
        raise DeviceError(f"the OpenCL driver failed to {doing}: {error}") from error


@contextlib.contextmanager
def starting_threads() -> Iterator[None]:
    """Put off Ctrl-C. Threads that a driver starts inherit that: PoCL aborts if the linker that one runs is stopped."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
        """Return whether kernels are compiled by PoCL for this machine's processor."""
        return self.platform == pocl.PLATFORM and self.facts.is_cpu

    @property
    def maps_buffers(self) -> bool:
        """Return whether inputs and outputs go through mapped buffers.

        On a CPU a queued copy is as cheap, and waits less.
        """
        return self.shares_memory and not self.facts.is_cpu

    @property
    def has_half(self) -> bool:
        """Return whether it computes with halves."""
        return "cl_khr_fp16" in self.extensions

    @property
    def has_vnni(self) -> bool:
        """Return whether it is a processor with AVX-512's 8-bit dot product."""
        return self.is_pocl_cpu and "avx512_vnni" in pocl.host_features()

    @property
    def dot_product(self) -> str | None:
        """Return the best 8-bit dot product that it has."""
        listed = (name for extension, name in _DOT_PRODUCTS.items() if extension in self.extensions)
        return next(listed, "VNNI" if self.has_vnni else None)

    @property
    def prelude(self) -> str:
        """Return the source that undefines the macros of missing extensions: some compilers define all they know."""
        lacking = [name for name in _EXTENSIONS if name not in self.extensions]
        if "cl_khr_integer_dot_product" in lacking:
            lacking.append(_KHRONOS_DOT_FEATURE)
        return "".join(f"#undef {name}\n" for name in lacking)

    def build_options(self, portable: bool) -> list[str]:
        """Return what this device's compiler needs to be told."""
        options = ["-DARMNN_CL_VNNI"] if self.has_vnni else []
        if self.platform == "Oclgrind":
            options.append("-cl-opt-disable")  # its check for uninitialized values stops at optimized divisions
        if not portable and self.dot_product == "Khronos" and self.handle.version.startswith("OpenCL 3"):
            options += ["-cl-std=CL3.0", "-cl-uniform-work-group-size"]  # OpenCL C 1.2 hides its built-in
            options.append("-DARMNN_CL_FAST_DOT")
        return options

    def __str__(self) -> str:
        return f"{self.facts.name} ({self.platform})"


@dataclass(frozen=True)
class UnusableDevice:
    """A device that cannot run our kernels, and is never chosen."""

    name: str
    platform: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} ({self.platform}) is unusable: {self.reason}."


@dataclass(frozen=True)
class Survey:
    """What the drivers show. The best usable device comes first."""

    usable: list[Device]
    unusable: list[UnusableDevice]

    def problems(self) -> list[str]:
        """Return which drivers do not load, and why no GPU can be used if none can."""
        if any(not device.facts.is_cpu for device in self.usable):
            return drivers.load_failures()
        return [*map(str, self.unusable), *drivers.diagnose(has_cpu_runtime=bool(self.usable))]


def survey(cache: Path) -> Survey:
    """Ask the drivers for their devices. They read their settings, `cache` too, at the first call only."""
    forking.require_unforked()
    forking.note_open(True)  # before the lock is taken, which a fork might copy
    platforms, devices, unusable, failures = [], [], [], []
    with _DISCOVERY, drivers.environment(pocl.settings(cache)), starting_threads():
        with drivers.all_registered(), contextlib.suppress(cl.Error):
            platforms = cl.get_platforms()
        forking.note_open(bool(platforms))
        for handle in (handle for platform in platforms for handle in _handles(platform)):
            try:
                pocl.name_processor(handle)
                if reason := _why_unusable(handle):
                    unusable.append(UnusableDevice(handle.name.strip(), handle.platform.name.strip(), reason))
                else:
                    devices.append(_describe(handle))
            except cl.Error as error:  # one broken driver does not hide the others
                failures.append(error)
    if failures and not devices:
        raise DeviceError(f"the OpenCL driver failed to describe a device: {failures[0]}")
    return Survey(sorted(devices, key=_merit, reverse=True), unusable)


def list_devices(cache: Path) -> list[Device]:
    """Return every usable device, the best first."""
    return survey(cache).usable


def choose_device(devices: list[Device], wanted: int | str | None, unusable: Sequence[UnusableDevice] = ()) -> Device:
    """Return the device with this index or with this in its name, or else the best."""
    if not devices:
        raise DeviceError(f"there is no OpenCL device. {' '.join(Survey([], list(unusable)).problems())}")
    for index, device in enumerate(devices):
        by_index = isinstance(wanted, int) or str(wanted).isdecimal()
        if wanted is None or (str(wanted) == str(index) if by_index else str(wanted).lower() in _names(device)):
            return device
    listed = "; ".join(f"{index}: {device}" for index, device in enumerate(devices))
    others = "".join(f" {device}" for device in unusable)
    raise DeviceError(f"there is no OpenCL device {wanted!r}; the devices are {listed}.{others}")


def _handles(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a platform without devices, such as Rusticl that is not enabled
        return []


def _names(device: Device) -> str:
    return f"{device} {device.handle.platform.version}".lower()


def _why_unusable(handle: cl.Device) -> str | None:
    version = re.match(r"OpenCL (\d+)\.(\d+)", handle.version)
    if version and (int(version[1]), int(version[2])) < _OLDEST_VERSION:
        return f"it has {version[0]}, and the kernels need 1.2"
    if not handle.available:
        return "its driver says that it is not available"
    return None if handle.compiler_available else "its driver has no compiler"


def _emulates_dot_product(handle: cl.Device) -> bool:
    """Return whether the driver says that no instruction is behind its Khronos dot product, as Mesa 25.0 does.

    pyopencl does not know this query, so it goes to the loader that pyopencl is linked with.
    """
    accelerated = (ctypes.c_uint32 * 6)()  # for signed, unsigned and mixed bytes, then the same with saturation
    size = ctypes.c_size_t(ctypes.sizeof(accelerated))
    query = ctypes.CDLL(cl._cl.__file__).clGetDeviceInfo
    failed = query(ctypes.c_void_p(handle.int_ptr), _DOT_ACCELERATION, size, accelerated, None)
    return not failed and not any(accelerated[:3])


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
    if "cl_khr_integer_dot_product" in extensions and _emulates_dot_product(handle):
        extensions -= {"cl_khr_integer_dot_product"}
    return Device(handle, facts, handle.platform.name.strip(), extensions, bool(handle.host_unified_memory))


def _merit(device: Device) -> tuple[object, ...]:
    """Rank GPUs with their own memory first, then other GPUs, then CPU runtimes with the newest PoCL first."""
    if not device.facts.is_cpu:
        return True, not device.shares_memory, device.facts.compute_units * device.handle.max_clock_frequency
    version = [int(number) for number in re.findall(r"\d+", device.handle.driver_version)[:2]]
    return False, device.platform == pocl.PLATFORM, version
