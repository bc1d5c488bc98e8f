"""Finds the drivers that the ICD loader would miss, and explains why there is no GPU."""

import contextlib
import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from armnn_cl.errors import printable

LIBRARY_FOLDERS = (
    "/usr/lib/aarch64-linux-gnu/mali",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/arm-linux-gnueabihf/mali",
    "/usr/lib/arm-linux-gnueabihf",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/local/lib",
    "/usr/lib/mali",
    "/usr/lib64",
    "/usr/lib",
    "/vendor/lib64/egl",
)
# For each vendor, the best name first: a packaged libmali.so may be a wrapper that shows no platform.
LIBRARY_NAMES = {
    "mali": ("libMaliOpenCL.so*", "libmali-*.so*", "libmali.so*", "libGLES_mali.so"),
    "nvidia": ("libnvidia-opencl.so.1",),
}
VENDORS_FOLDERS = (
    Path("/etc/OpenCL/vendors"),
    Path(sys.prefix, "etc/OpenCL/vendors"),
)  # conda's loader reads the second
DEVICE_NODES = Path("/dev")
PANFROST_MODULES = (Path("/sys/module/panfrost"), Path("/sys/module/panthor"))
GET_A_GPU_DRIVER = (
    "On a Mali board install libmali or Mesa's Rusticl (docs/boards.md); elsewhere the GPU vendor's OpenCL driver."
)
GET_A_CPU_RUNTIME = "To run the kernels on a CPU, install pocl-opencl-icd, or armnn-cl's 'pocl' extra."


@contextlib.contextmanager
def environment(settings: Mapping[str, str | None]) -> Iterator[None]:
    """Set or unset variables for a library that reads them once, without passing that on to the program's children."""
    before = {name: os.environ.get(name) for name in settings}
    _apply(settings)
    try:
        yield
    finally:
        _apply(before)


def _apply(settings: Mapping[str, str | None]) -> None:
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _load_name(library: str) -> bytes:
    """Return a library's name without links, since a driver may look for its parts beside the file that was opened."""
    return os.fsencode(os.path.realpath(library) if os.sep in library else library)


def load_error(library: str) -> str | None:
    """Return why the ICD loader cannot use this library, in the dynamic linker's words, or None if it can."""
    # ctypes would resolve every symbol at once, and so refuse libraries that the loader takes.
    system = ctypes.CDLL(None)
    dlopen, dlsym, dlerror = system.dlopen, system.dlsym, system.dlerror
    dlopen.restype, dlsym.restype, dlerror.restype = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p
    handle = dlopen(_load_name(library), os.RTLD_LAZY)
    if handle and dlsym(ctypes.c_void_p(handle), b"clGetExtensionFunctionAddress"):  # the loader's way into a driver
        return None
    return os.fsdecode(dlerror())


def in_icd_files() -> list[str]:
    """Return the libraries that ICD files name. OCL_ICD_VENDORS may name their folder, one of them, or a library."""
    chosen = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    if not chosen:
        files = [file for folder in VENDORS_FOLDERS for file in sorted(folder.glob("*.icd"))]
    elif Path(chosen).is_dir():
        files = sorted(Path(chosen).glob("*.icd"))
    elif chosen.endswith(".icd"):
        files = [Path(chosen)] if os.sep in chosen else [VENDORS_FOLDERS[0] / chosen, Path(chosen)]
    else:
        return [chosen]
    libraries = []
    for file in files:
        with contextlib.suppress(OSError):
            libraries.append(os.fsdecode(file.read_bytes()).strip())
    return [library for library in libraries if library]


def in_variable() -> list[str]:
    """Return the libraries that the user has named in OCL_ICD_FILENAMES."""
    return [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]


def unregistered() -> list[str]:
    """Return a GPU driver from the usual places for each vendor of which no registered library loads.

    It is the best one that loads, or else the best one, whose error is worth reporting.
    """
    registered = [*in_variable(), *in_icd_files()]
    folders = [
        Path(name) for name in (*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *LIBRARY_FOLDERS) if name
    ]
    found = []
    for vendor, patterns in LIBRARY_NAMES.items():
        if any(vendor in Path(library).name.lower() and not load_error(library) for library in registered):
            continue
        matches = (path for pattern in patterns for folder in folders for path in sorted(folder.glob(pattern)))
        candidates = [str(path.absolute()) for path in matches if path.is_file() and "hook" not in path.name]
        if candidates:
            found.append(next((library for library in candidates if not load_error(library)), candidates[0]))
    return found


@contextlib.contextmanager
def all_registered() -> Iterator[None]:
    """Make a loader that starts meanwhile open the drivers that have no ICD file too.

    Every loader reads a folder of ICD files, but only recent ones read OCL_ICD_FILENAMES. So it is given a temporary
    folder with a file for each driver.
    """
    more = [*in_variable(), *unregistered()]
    settings: dict[str, str | None] = {"OCL_ICD_FILENAMES": None}  # an empty one overruns a recent loader's table
    with contextlib.ExitStack() as stack:
        if more:
            try:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="armnn_cl-vendors-"))
                for index, library in enumerate(dict.fromkeys([*more, *in_icd_files()])):
                    Path(folder, f"{index:03}.icd").write_bytes(_load_name(library) + b"\n")
                settings["OCL_ICD_VENDORS"] = folder
            except OSError:  # a read-only or full file system
                settings["OCL_ICD_FILENAMES"] = os.pathsep.join(more)
        with environment(settings):
            yield


def _load_errors() -> dict[str, str | None]:
    return {library: load_error(library) for library in (*in_variable(), *in_icd_files(), *unregistered())}


def load_failures() -> list[str]:
    """Return a sentence for each driver that is registered or was found, but does not load."""
    errors = _load_errors().items()
    return [printable(f"The driver {library} does not load: {error}.") for library, error in errors if error]


def diagnose(has_cpu_runtime: bool = False) -> list[str]:
    """Return what may keep a GPU from being listed, each with its mend."""
    errors = _load_errors()
    libmali = [library for library in errors if re.search("mali", Path(library).name, re.IGNORECASE)]
    working_libmali = [library for library in libmali if not errors[library]]
    rusticl = [library for library in errors if "rusticl" in library.lower()]
    panfrost = any(module.exists() for module in PANFROST_MODULES)
    mali = DEVICE_NODES / "mali0"
    problems = []

    for node in [mali] if mali.exists() else sorted(DEVICE_NODES.glob("dri/renderD*")):
        if not os.access(node, os.R_OK | os.W_OK):
            group = node.stat().st_gid
            problems.append(f"You have no access to {node}. Join its group (number {group}) and log in again.")
    if mali.exists() and not libmali:
        problems.append(f"There is a Mali at {mali}, but no libmali. Install the one for your board's GPU and kernel.")
    elif libmali and not mali.exists():
        mend = (
            "The kernel runs Panfrost, which needs Rusticl instead."
            if panfrost
            else f"A container needs --device {mali}."
        )
        problems.append(f"{(working_libmali or libmali)[0]} is installed, but {mali} is missing. {mend}")
    elif working_libmali and not problems:
        problems.append(f"{working_libmali[0]} shows no device. It may not match the kernel's Mali driver: see dmesg.")
    if rusticl and not os.environ.get("RUSTICL_ENABLE"):
        problems.append("Rusticl is installed but not enabled. For a Mali, set RUSTICL_ENABLE=panfrost.")
    elif panfrost and not rusticl:
        problems.append("The kernel runs Panfrost. Install mesa-opencl-icd and set RUSTICL_ENABLE=panfrost.")
    if not problems and not libmali:
        problems.append(f"No OpenCL driver for a GPU was found. {GET_A_GPU_DRIVER}")
        if not has_cpu_runtime:
            problems[0] += f" {GET_A_CPU_RUNTIME}"
    return [*load_failures(), *map(printable, problems)]
