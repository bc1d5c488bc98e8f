"""GpuAcc: the OpenCL backend, and the only place that imports pyopencl."""

from armnn_cl.runtime.opencl.drivers import environment

# pyopencl would open disk caches of its own, outside our cache folder, and fail where the home is read-only.
with environment({"PYOPENCL_NO_CACHE": "1"}):
    import pyopencl  # noqa: F401
