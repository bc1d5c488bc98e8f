import os
import signal

import numpy as np
import pytest
from hypothesis import settings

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

    allocate = DeviceMemory.allocate

    def dirty(self, size):
        buffer = allocate(self, size)
        cl.enqueue_copy(cl.CommandQueue(buffer.context), buffer, np.full(size, 0xFF, np.uint8))
        return buffer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DeviceMemory, "allocate", dirty)
        yield
