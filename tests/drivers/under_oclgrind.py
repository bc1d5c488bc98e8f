"""What runs under Oclgrind: `python -m tests.drivers.under_oclgrind FAMILY TARGET PRECISION CHOICE`.

It prints the templates that ran.
"""

import sys

import pytest

from armnn_cl.backends.opencl import compiler
from armnn_cl.backends.opencl.memory import DeviceMemory, cl
from tests.harness import check_cases, choose_candidates, draw_model, gpu_cases, in_rotation


def upload_whole(memory, queue, tensor, values):
    """After a write from the host to a part of a buffer, Oclgrind takes the rest for uninitialized for good."""
    buffer = memory.buffer(tensor)
    return cl.enqueue_copy(queue, buffer, values.tobytes().ljust(buffer.size, b"\xff"))


def main(family, target, precision, choice):
    patch, build, rotate = pytest.MonkeyPatch(), compiler.build, in_rotation()
    patch.setattr(DeviceMemory, "upload", upload_whole)
    choosers = {
        "buffers": lambda candidates: rotate([x for x in candidates if "image" not in x.label]),
        "images": lambda candidates: max(candidates, key=lambda x: "image" in x.label),
    }
    chosen = choose_candidates(patch, choosers.get(choice, lambda candidates: candidates[0]))
    if choice == "overrun":
        edit = ("output + row", "output + 4 + row")
        patch.setattr(compiler, "build", lambda c, d, source, cache: build(c, d, source.replace(*edit), cache))
    draw = draw_model(gpu_cases(family, half=precision == "fp16"), seed=21)
    check_cases(draw, device="Oclgrind", target=target, precision=precision)
    print(*{launch.name.rpartition("_")[0] for candidate in chosen for launch in candidate.launches})


if __name__ == "__main__":
    main(*sys.argv[1:])
