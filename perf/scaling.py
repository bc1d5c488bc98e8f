"""How loading grows with a chain's length: `python -m perf.scaling [--layers 1000 10000] [--backends CpuRef,GpuAcc]`.

Each load has a process of its own, which has loaded a short chain before. Times are the processor's.
With --calls it counts Python's calls instead, which no other load on the machine changes.
"""

import argparse
import cProfile
import multiprocessing
import pstats
import re
import time
from pathlib import Path

import numpy as np

from armnn_cl import DataType, Executor, Network, TensorInfo, layers

SHAPE = (1, 4, 4, 4)
WEIGHTS = np.eye(4, dtype=np.float32).reshape(4, 1, 1, 4)


def by_hand(count: int) -> Network:
    """Convolutions, sums and activations in turn, as in the two formats."""
    network = Network()
    value = network.input("x", TensorInfo(SHAPE, DataType.Float32))
    for number in range(count):
        layer = (layers.Convolution2d(), layers.Addition(), layers.Activation(operation="TanH"))[number % 3]
        others = [network.constant(WEIGHTS)] if number % 3 == 0 else [value] * (number % 3 == 1)
        value = network.add(layer, value, *others, name="layer")
    network.output("y", value)
    return network


def as_tflite(count: int) -> bytes:
    """The chain as a TFLite file."""
    from scripts.tflite_writer import Writer

    writer = Writer()
    value = writer.input(SHAPE, np.float32)
    for number in range(count):
        result = [writer.tensor(SHAPE, np.float32)]
        if number % 3 == 0:
            inputs = [value, writer.constant(WEIGHTS)]
            value = writer.operator("CONV_2D", inputs, result, "Conv2D", strideH=1, strideW=1)
        else:
            value = writer.operator("ADD" if number % 3 == 1 else "TANH", [value] * (3 - number % 3), result)
    return writer.finish(value)


def as_onnx(count: int) -> bytes:
    """The chain as an ONNX file."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], []
    for number in range(count):
        kind, other = (("Conv", [f"w{number}"]), ("Add", [f"t{number}"]), ("Tanh", []))[number % 3]
        nodes.append(helper.make_node(kind, [f"t{number}", *other], [f"t{number + 1}"]))
        if kind == "Conv":
            weights.append(numpy_helper.from_array(WEIGHTS.reshape(4, 4, 1, 1), other[0]))
    first, last = ([helper.make_tensor_value_info(f"t{number}", TensorProto.FLOAT, SHAPE)] for number in (0, count))
    graph = helper.make_graph(nodes, "chain", first, last, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


FORMS = {"hand": by_hand, "tflite": as_tflite, "onnx": as_onnx}


def megabytes(field: str) -> float:
    """One of this process's memory figures."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def measure(contents: bytes | int, short: bytes | int, backend: str, calls: bool) -> tuple[float, float]:
    """Seconds or calls, and the most megabytes that were added, to load a file or to build and load so many layers."""

    def load(model: bytes | int) -> Executor:
        return Executor(by_hand(model) if isinstance(model, int) else model, [backend])

    load(short).close()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    profile, memory, start = cProfile.Profile(), megabytes("VmRSS"), time.process_time()
    executor = profile.runcall(load, contents) if calls else load(contents)
    cost = pstats.Stats(profile).total_calls if calls else time.process_time() - start
    added = megabytes("VmHWM") - memory
    executor.close()
    return cost, added


def main() -> None:
    """Print a table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs=2, default=[1000, 10000])
    parser.add_argument("--backends", default="CpuRef,GpuAcc")
    parser.add_argument("--forms", default=",".join(FORMS))
    parser.add_argument("--calls", action="store_true")
    options = parser.parse_args()
    (few, many), unit = options.layers, "calls" if options.calls else "s"
    print(f"| Chain | Backend | {few}: {unit} | {many}: {unit} | Ratio | {few}: MB | {many}: MB | Ratio |")
    print("|---" * 8 + "|")
    for form in options.forms.split(","):
        short, *models = (count if form == "hand" else FORMS[form](count) for count in (30, few, many))
        for backend in options.backends.split(","):
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                figures = [pool.apply(measure, (model, short, backend, options.calls)) for model in models]
            cells = [f"{x:.2f} | {y:.2f} | {y / max(x, 1e-3):.1f}" for x, y in zip(*figures, strict=True)]
            print(f"| {form} | {backend} | {' | '.join(cells)} |".replace(".00 ", " "), flush=True)


if __name__ == "__main__":
    main()
