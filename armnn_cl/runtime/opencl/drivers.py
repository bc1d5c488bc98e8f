"""Finds the drivers that the ICD loader would miss, and explains why there is no GPU."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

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
VENDORS_FOLDER = Path("/etc/OpenCL/vendors")
DEVICE_NODES = Path("/dev")
PANFROST_MODULES = (Path("/sys/module/panfrost"), Path("/sys/module/panthor"))
GET_A_DRIVER = (
    "On a Mali board install libmali or Mesa's Rusticl (docs/boards.md); elsewhere the GPU vendor's OpenCL driver. "
    "To run the kernels on a CPU, install pocl-opencl-icd, or armnn-cl's 'pocl' extra."
)


@contextlib.contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Set variables for a library that reads them once, without passing them on to the program's children."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def registered() -> list[str]:
    """Return the libraries that ICD files and the loader's variables name."""
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or VENDORS_FOLDER)
    libraries = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if not vendors.is_dir() and vendors.suffix != ".icd":
        return [*libraries, str(vendors)]
    for file in sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors]:
        with contextlib.suppress(OSError):
            libraries.append(file.read_text(errors="replace").strip())
    return libraries


def unregistered() -> list[Path]:
    """Return GPU drivers that lie in the usual places, of vendors for which the loader knows none."""
    known = " ".join(Path(library).name for library in registered()).lower()
    folders = [
        Path(name) for name in (*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *LIBRARY_FOLDERS) if name
    ]
    found = []
    for vendor, patterns in LIBRARY_NAMES.items():
        matches = (path for pattern in patterns for folder in folders for path in sorted(folder.glob(pattern)))
        usable = (path for path in matches if path.is_file() and "hook" not in path.name)
        if vendor not in known and (library := next(usable, None)):
            found.append(library.resolve())
    return found


def loader_settings() -> dict[str, str]:
    """Return the variable that makes the loader open the unregistered drivers too."""
    libraries = [os.environ.get("OCL_ICD_FILENAMES", ""), *map(str, unregistered())]
    return {"OCL_ICD_FILENAMES": os.pathsep.join(filter(None, libraries))} if any(libraries) else {}


def diagnose() -> list[str]:
    """Return what may keep a GPU from being listed, each with its mend."""
    libraries = [*registered(), *map(str, unregistered())]
    libmali = [library for library in libraries if re.search("mali", Path(library).name, re.IGNORECASE)]
    rusticl = any("rusticl" in library.lower() for library in libraries)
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
        problems.append(f"{libmali[0]} is installed, but {mali} is missing. {mend}")
    elif libmali and not problems:
        problems.append(f"{libmali[0]} shows no device. It may not match the kernel's Mali driver: see dmesg.")
    if rusticl and not os.environ.get("RUSTICL_ENABLE"):
        problems.append("Rusticl is installed but not enabled. For a Mali, set RUSTICL_ENABLE=panfrost.")
    elif panfrost and not rusticl:
        problems.append("The kernel runs Panfrost. Install mesa-opencl-icd and set RUSTICL_ENABLE=panfrost.")
    return problems or [f"No OpenCL driver for a GPU was found. {GET_A_DRIVER}"]
