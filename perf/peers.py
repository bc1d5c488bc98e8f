"""The runtimes that the measurements compare. Each is imported on first use, so a process pays for one alone.

Every side takes numpy arrays and gives numpy arrays, so the copies in and out are part of its time.
"""

import ctypes
import importlib.util
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[], object]


@dataclass(frozen=True)
class Job:
    """What every side is given."""

    model: Path
    feed: dict[str, np.ndarray]
    threads: int
    device: str | None  # as our report names it
    options: dict[str, Any]  # for our executor


def ours(job: Job) -> Run:
    """armnn_cl, planned for the feed's sizes."""
    import armnn_cl

    shapes = {name: array.shape for name, array in job.feed.items()}
    executor = armnn_cl.Executor(job.model, input_shapes=shapes, **job.options)
    return lambda: executor.run(job.feed)


def litert(job: Job) -> Run:
    """LiteRT, which applies XNNPACK by default."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(job.model), num_threads=job.threads)
    inputs = {tensor["index"]: job.feed[tensor["name"]] for tensor in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    outputs = [tensor["index"] for tensor in interpreter.get_output_details()]

    def run() -> object:
        for index, array in inputs.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def onnx_runtime(job: Job) -> Run:
    """ONNX Runtime on the CPU, with all its optimizations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = job.threads, 3
    session = onnxruntime.InferenceSession(str(job.model), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, job.feed)


def tinygrad(job: Job) -> Run:
    """tinygrad on our OpenCL device. Its first run is eager, its second is captured, and later ones replay that."""
    os.environ["DEV"] = "CL"
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner
    from tinygrad.runtime.ops_cl import CLDevice

    devices = _tinygrad_devices()
    if job.device not in devices:
        raise LookupError(f"it does not see our device, {job.device}, only {list(devices)}")
    CLDevice.device_ids = [devices[job.device]]  # by itself it looks at the first platform only
    runner = OnnxRunner(job.model)
    replay = TinyJit(lambda *inputs: [y.realize() for y in runner(dict(zip(job.feed, inputs, strict=True))).values()])
    return lambda: [y.numpy() for y in replay(*(Tensor(array).realize() for array in job.feed.values()))]


def _tinygrad_devices() -> dict[str, object]:
    from tinygrad.runtime.autogen import opencl as cl

    def listed(query: Callable[..., int], kind: Any, *arguments: object) -> list[object]:
        handles, count = (kind * 64)(), ctypes.c_uint32()
        query(*arguments, len(handles), handles, count)
        return handles[: count.value]

    def name(query: Callable[..., int], handle: object, key: int) -> str:
        query(handle, key, 1024, text := ctypes.create_string_buffer(1024), None)
        return text.value.decode().strip()

    return {
        f"{name(cl.clGetDeviceInfo, device, cl.CL_DEVICE_NAME)} ({platform_name})": device
        for platform in listed(cl.clGetPlatformIDs, cl.cl_platform_id)
        for platform_name in [name(cl.clGetPlatformInfo, platform, cl.CL_PLATFORM_NAME)]
        for device in listed(cl.clGetDeviceIDs, cl.cl_device_id, platform, cl.CL_DEVICE_TYPE_ALL)
    }


def pytorch(job: Job, device: str = "cuda") -> Run:
    """Eager PyTorch with cuDNN's fastest algorithms, on the module that onnx2torch makes of the file."""
    import onnx
    import onnx2torch
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # true float32, like the other sides
    module = onnx2torch.convert(onnx.load(job.model)).eval().to(device)

    @torch.inference_mode()
    def run() -> object:
        results = module(*(torch.from_numpy(array).to(device) for array in job.feed.values()))
        return [y.cpu().numpy() for y in ([results] if isinstance(results, torch.Tensor) else results)]

    return run


@dataclass(frozen=True)
class Peer:
    """Another runtime."""

    title: str
    package: str
    suffix: str
    load: Callable[[Job], Run]

    def is_installed(self) -> bool:
        """Whether it is here to be compared. PyTorch is only where it has an NVIDIA GPU."""
        if importlib.util.find_spec(self.package) is None:
            return False
        return self.package != "torch" or importlib.import_module("torch").cuda.is_available()


PEERS = {
    "litert": Peer("LiteRT", "ai_edge_litert", ".tflite", litert),
    "onnxruntime": Peer("ONNX Runtime", "onnxruntime", ".onnx", onnx_runtime),
    "tinygrad": Peer("tinygrad", "tinygrad", ".onnx", tinygrad),
    "pytorch": Peer("PyTorch", "torch", ".onnx", pytorch),
}


def first_result() -> None:
    """As a process: run the side and job pickled on standard input once; print the clock and the peak memory in kB."""
    load, job = pickle.load(sys.stdin.buffer)
    load(job)()
    now = time.monotonic()
    # getrusage would report the parent's peak, if that is higher.
    print(now, re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
