import os
import signal

import numpy as np
import pytest
from hypothesis import settings

from armnn_cl.plan.store import PlanStore

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests leave the user's cache alone, unless one is named for them."""
    os.environ.setdefault("ARMNN_CL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))  # and do not use the user's tuning results


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c():
    """A shell starts background jobs with Ctrl-C ignored, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _dirty_buffers():
    """New buffers hold NaNs, so that a kernel that reads what nothing wrote gives a wrong result."""
    from armnn_cl.runtime.opencl.memory import DeviceMemory, cl
    from armnn_cl.runtime.opencl.pocl.memory import SharedMemory

    allocate, allocate_shared = DeviceMemory.allocate, SharedMemory.allocate

    def dirty(self, size):
        buffer = allocate(self, size)
        queue = cl.CommandQueue(buffer.context)
        cl.enqueue_copy(queue, buffer, np.full(size, 0xFF, np.uint8))
        queue.finish()
        return buffer

    def dirty_shared(self, sizes):
        buffers = allocate_shared(self, sizes)
        for buffer in buffers:
            buffer.fill(0xFF)
        return buffers

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DeviceMemory, "allocate", dirty)
        patch.setattr(SharedMemory, "allocate", dirty_shared)
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_stored_plans():
    """Tests patch the compiler, which no stored plan would show. Those of the store ask for `stored_plans`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("armnn_cl.options.PlanStore", lambda cache, *identity: PlanStore(None, *identity))
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_kernel_checks():
    """Tests compare results with outside answers anyway. Those of the check ask for `kernel_checks`."""
    from armnn_cl.runtime.opencl.backend import OpenCLBackend

    checks = OpenCLBackend.checks_kernels
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("CHECK_KERNELS"):  # with it, any test also looks for false alarms
            patch.setattr(OpenCLBackend, "checks_kernels", False)
        yield checks


@pytest.fixture
def kernel_checks(monkeypatch, tmp_path, _no_kernel_checks):
    """New kernels are checked as they are for a user, and the verdicts are the test's own."""
    from armnn_cl.plan.verdicts import Verdicts

    monkeypatch.setattr("armnn_cl.runtime.opencl.backend.OpenCLBackend.checks_kernels", _no_kernel_checks)
    monkeypatch.setattr("armnn_cl.runtime.opencl.backend.Verdicts", lambda _, *driver: Verdicts(tmp_path, *driver))


@pytest.fixture
def stored_plans(monkeypatch, tmp_path):
    """A cache folder of the test's own, in which plans are stored as they are for a user."""
    monkeypatch.setattr("armnn_cl.options.PlanStore", PlanStore)
    monkeypatch.setenv("ARMNN_CL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
