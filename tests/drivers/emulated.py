"""Runs armnn_cl as a board would: in Debian 13 for arm64, under qemu.

`python -m tests.drivers.emulated` installs what that needs. It uses uv, which it takes from this environment.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from perf import mali_stats
from perf.mali_stats import ROOT

PROJECT = Path(__file__).resolve().parents[2]
HOME = mali_stats.HOME / "emulated"
INSTALLED = HOME / "fences.so"  # which is made last
LIBRARIES = ROOT / "usr/lib/aarch64-linux-gnu"
QEMU = ["qemu-aarch64-static", "-cpu", "cortex-a76", "-L", str(ROOT), "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]
# Mesa's simulated GPU has no fences, without which the first upload crashes. These are always signalled.
FENCES = """
int eventfd(unsigned count, int flags);
int drmSyncobjExportSyncFile(int device, unsigned object, int *file) { return (*file = eventfd(1, 0)) < 0; }
int drmSyncobjImportSyncFile(int device, unsigned object, int file) { return 0; }
"""
DRIVERS = {
    "pocl": {
        "OCL_ICD_VENDORS": "libpocl.so.2",
        "COMPILER_PATH": str(HOME / "linker"),
        "POCL_MAX_PTHREAD_COUNT": "1",
    },
    "g610": {
        "OCL_ICD_VENDORS": str(mali_stats.HOME / "vendors"),
        "RUSTICL_ENABLE": "panfrost",
        "RUSTICL_FEATURES": "fp16",
        "PAN_GPU_ID": mali_stats.GPU_IDS["g610"],
        "QEMU_SET_ENV": f"LD_PRELOAD={INSTALLED}:{LIBRARIES}/libpanfrost_noop_drm_shim.so",
    },
}


def install():
    """Add our dependencies' aarch64 wheels, a linker and the fences to the root that `perf/mali_stats.py` unpacks."""
    mali_stats.install()
    wheels = ["--python-version=3.13", "--python-platform=aarch64-manylinux_2_28", "--only-binary=:all:"]
    wanted = ["--upgrade", "--target", HOME / "site", "-r", PROJECT / "pyproject.toml"]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", *wheels, *wanted], check=True)

    # PoCL starts a linker for each kernel, and the host cannot start the root's programs without qemu.
    (HOME / "linker").mkdir(exist_ok=True)
    words = shlex.join([*QEMU, str(ROOT / "usr/bin/aarch64-linux-gnu-ld.bfd"), f"--sysroot={ROOT}"])
    for name in ("ld", "aarch64-linux-gnu-ld"):
        linker = HOME / "linker" / name
        linker.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        linker.chmod(0o755)

    clang = next(ROOT.glob("usr/lib/llvm-*/bin/clang"))
    compiling = [*QEMU, clang, "-fPIC", "-c", "-x", "c", "-", "-o", HOME / "fences.o"]
    subprocess.run(compiling, input=FENCES, text=True, check=True)
    subprocess.run([linker, "-shared", HOME / "fences.o", "-o", INSTALLED], check=True)


def python(driver, *arguments):
    """Run the root's Python with one of DRIVERS as its only OpenCL driver."""
    own = {"PYTHONPATH": f"{PROJECT}:{HOME / 'site'}", "PYTHONWARNINGS": ""}
    words = [*QEMU, ROOT / "usr/bin/python3.13", "-s", *map(str, arguments)]
    settings = os.environ | own | DRIVERS[driver]
    settings.pop("OCL_ICD_FILENAMES", None)
    return subprocess.run(words, env=settings, capture_output=True, text=True, timeout=900, check=False)


if __name__ == "__main__":
    install()
