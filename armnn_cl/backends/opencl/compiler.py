"""Builds programs, and keeps their binaries on disk."""

import contextlib
import hashlib
import warnings
from pathlib import Path

import pyopencl as cl

from armnn_cl.backends.opencl import pocl
from armnn_cl.backends.opencl.devices import Device, driver_errors
from armnn_cl.folders import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def build(context: cl.Context, device: Device, source: str, cache: Path) -> cl.Program:
    """The built program: from its stored binary if that is whole, else from source."""
    source = device.prelude + source
    if device.platform == pocl.PLATFORM:  # it has a cache, and would compile everything again to hand out a binary
        return _from_source(context, device, source)
    handle = device.handle
    # libmali's driver version is just "2.1" or "3.0"; only the device's version names the build.
    key = [source, *device.build_options, str(device), handle.version, handle.driver_version, handle.platform.version]
    path = cache / "programs" / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.bin"
    with contextlib.suppress(OSError, cl.Error):
        stored = path.read_bytes()
        digest, binary = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(binary).digest() == digest:  # a driver may crash on a damaged binary
            return _built(cl.Program(context, [handle], [binary]), device)
    program = _from_source(context, device, source)
    with contextlib.suppress(OSError, cl.Error):  # a cache that cannot be written costs only time
        if binary := bytes(program.binaries[0]):
            write_atomically(path, hashlib.sha256(binary).digest() + binary)
    return program


def _from_source(context: cl.Context, device: Device, source: str) -> cl.Program:
    with driver_errors("build the kernels"):
        return _built(cl.Program(context, source), device)


def _built(program: cl.Program, device: Device) -> cl.Program:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # some compilers log even when they succeed
        program.build(["-w", *device.build_options], cache_dir=False)  # type: ignore[arg-type]
    return program
