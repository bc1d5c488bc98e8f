"""Peak memory of three 3x3 convolutions of 32 channels at 1080p, on CpuRef and ONNX Runtime: `python -m perf.memory`.

Each runtime has a process of its own. The command fails if CpuRef takes over 1.5 times ONNX Runtime's memory.
"""

import argparse
import multiprocessing
import re
import sys
from pathlib import Path

import numpy as np

CHANNELS, SIDES, MOST = 32, (1080, 1920), 1.5


def model(depth: int) -> bytes:
    """The three layers, each with a ReLU, for an input of `depth` channels."""
    from onnx import TensorProto, helper, numpy_helper

    random, nodes, weights = np.random.default_rng(0), [], []
    for number, inputs in enumerate((depth, CHANNELS, CHANNELS)):
        values = random.normal(0, 0.1, (CHANNELS, inputs, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"w{number}"))
        nodes.append(helper.make_node("Conv", [f"t{number}", f"w{number}"], [f"c{number}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{number}"], [f"t{number + 1}"]))
    source = helper.make_tensor_value_info("t0", TensorProto.FLOAT, (1, depth, *SIDES))
    result = helper.make_tensor_value_info("t3", TensorProto.FLOAT, (1, CHANNELS, *SIDES))
    graph = helper.make_graph(nodes, "convolutions", [source], [result], weights)
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def peak_bytes(runtime: str, contents: bytes, depth: int) -> int:
    """Load and run the model, and return this process's largest resident memory."""
    feed = {"t0": np.random.default_rng(0).random((1, depth, *SIDES), np.float32)}
    if runtime == "CpuRef":
        import armnn_cl

        armnn_cl.Executor(contents, [runtime]).run(feed)
    else:
        import onnxruntime

        onnxruntime.InferenceSession(contents, providers=["CPUExecutionProvider"]).run(None, feed)
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main() -> None:
    """Print both peaks and their ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=3, help="the input's channels")
    depth, peaks = parser.parse_args().depth, []
    for runtime in ("CpuRef", "ONNX Runtime"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peaks.append(pool.apply(peak_bytes, (runtime, model(depth), depth)))
        print(f"{runtime}: {peaks[-1] / 1e9:.2f} GB")
    print(f"ratio: {peaks[0] / peaks[1]:.2f}")
    sys.exit(peaks[0] > MOST * peaks[1])


if __name__ == "__main__":
    main()
