"""Builds programs, and keeps their binaries on disk."""

import contextlib
import threading
import warnings
from pathlib import Path

import pyopencl as cl

from armnn_cl.errors import DeviceError, printable
from armnn_cl.plan.files import CacheFile, key_of
from armnn_cl.runtime.opencl.devices import PORTABLE, Device
from armnn_cl.runtime.opencl.pocl import host as pocl
from armnn_cl.runtime.opencl.pocl import workspace

_BUILDING = threading.Lock()  # neither the filters of warnings nor PoCL's folder can be shared between builds


class BuildError(DeviceError):
    """The driver's compiler rejects a source. The text is its first complaint."""


class _Program(cl.Program):
    files: workspace.Files | None = None


def build(context: cl.Context, device: Device, source: str, cache: Path) -> cl.Program:
    """Return the built program: from its stored binary if that is whole, else from source."""
    options, handle = ["-w", *device.build_options(portable=source.startswith(PORTABLE))], device.handle
    source = device.prelude + source
    key = [source, *options, *driver_identity(device)]
    with _BUILDING:
        if device.platform == pocl.PLATFORM:
            # pyopencl adds its own folder to the options, by which PoCL names the files.
            with workspace.building(CacheFile(cache, "programs", key_of(*key, cl.__file__))) as files:
                program = _from_source(context, source, options)
                program.files = files
            return program
        stored = CacheFile(cache, "programs", key_of(*key))
        with contextlib.suppress(cl.Error):
            if binary := stored.read():
                return _built(_Program(context, [handle], [binary]), options)
        program = _from_source(context, source, options)
    with contextlib.suppress(cl.Error):
        if binary := bytes(program.binaries[0]):
            stored.write(binary)
    return program


def driver_identity(device: Device) -> list[str]:
    """Return what tells one device and one build of its driver from all others."""
    # libmali's driver version is just "2.1" or "3.0"; only the device's version names the build.
    return [str(device), device.handle.version, device.handle.driver_version, device.handle.platform.version]


def store_additions(program: cl.Program) -> None:
    """Store what the driver compiled only when the program's kernels were launched."""
    if isinstance(program, _Program) and program.files:
        program.files.store()


def _from_source(context: cl.Context, source: str, options: list[str]) -> _Program:
    try:
        return _built(_Program(context, source), options)
    except cl.Error as error:
        if error.code == cl.status_code.OUT_OF_HOST_MEMORY:  # no fault of the source
            raise
        lines = str(error).splitlines()
        complaint = next((line for line in lines if "error" in line.lower()), lines[0])
        raise BuildError(printable(complaint.strip()[:300])) from error


def _built(program: _Program, options: list[str]) -> _Program:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some compilers log even when they succeed
        program.build(options, cache_dir=False)  # type: ignore[arg-type]
    return program
