"""Profiles that are made up, for tests of how they are shown."""

from armnn_cl.analysis.profile import Profile, StepProfile


def step(layers, ms, backend="GpuAcc", gflops=1.0, gbps=0.1, arithmetic="float32"):
    types = ["DepthwiseConvolution2d"] * len(layers)
    flops, size = round(1e6 * ms * gflops), round(1e6 * ms * gbps)
    work = gflops, gbps, arithmetic if backend == "GpuAcc" else None, flops
    return StepProfile("convolution_0123456789", layers, backend, ms, flops, size, types, 0, 0, 0.5, *work)


def made(steps, wall_ms=None, copies=()):
    wall_ms = wall_ms or sum(x.ms for x in (*steps, *copies))
    peaks = {"float32": 100.0, "int8": 400.0}
    return Profile(1, "A device", 20, wall_ms, steps, list(copies), 12.0, 10**6, 100.0, 10.0, "events", [], peaks)
