"""What runs under Oclgrind: `python -m tests.drivers.under_oclgrind FAMILY TARGET PRECISION CHOICE`.

FAMILY is a family of cases, one case as `family.case`, a layer type, `algorithms`, `packed` or `channels`.
It prints the templates that ran.
"""

import math
import sys
from typing import ClassVar

import numpy as np
import pytest

from armnn_cl import DataType
from armnn_cl.compiler.ops import line_winograd, winograd
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl.memory import DeviceMemory, cl, layout_of
from tests.helpers.algorithm_models import MODELS, check
from tests.helpers.channel_models import copied_parts, focus, moved_operands, odd_slices, split_block, towers
from tests.helpers.harness import check_cases, choose_candidates, draw_model, gpu_cases, in_rotation
from tests.helpers.packed_models import PackedOnnx, of_each_form
from tests.helpers.rule_rows import assert_matches_reference, operations_of
from tests.helpers.samples.sampling import SAMPLERS, draw_sample


def upload_whole(memory, queue, tensor, values):
    """After a write from the host to a part of a buffer, Oclgrind takes the rest for uninitialized for good."""
    buffer = memory.buffers[layout_of(memory._plan, tensor, memory._numbers)[0]]
    return cl.enqueue_copy(queue, buffer, np.asarray(values).tobytes().ljust(buffer.size, b"\xff"))


class KeptBuffer(cl.Buffer):
    """Oclgrind gives a new buffer the record of a freed one, and takes all beyond that one's end for uninitialized."""

    kept: ClassVar[list] = []

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.kept.append(self)

    def release(self):
        pass


def main(family, target, precision, choice):
    patch, build, rotate = pytest.MonkeyPatch(), compiler.build, in_rotation()
    patch.setattr(DeviceMemory, "upload", upload_whole)
    patch.setattr(cl, "Buffer", KeptBuffer)
    choosers = {
        "buffers": lambda candidates: rotate([x for x in candidates if "image" not in x.label]),
        "special": lambda candidates: max(
            candidates, key=lambda x: x.label.startswith(("Winograd", "inner", "matrix"))
        ),
        "images": lambda candidates: max(candidates, key=lambda x: "image" in x.label),
    }
    chosen = choose_candidates(patch, choosers.get(choice, lambda candidates: candidates[0]))
    if choice == "overrun":
        edit = ("output, row", "output, 4 + row")
        patch.setattr(compiler, "build", lambda c, d, source, cache: build(c, d, source.replace(*edit), cache))
    options = {"device": "Oclgrind", "target": target, "precision": precision}
    if family == "algorithms":
        patch.setattr(winograd, "MAY_WIN", math.inf)
        patch.setattr(line_winograd, "MAY_WIN", math.inf)
        small = MODELS[0](side=4, channels=8), MODELS[1](length=17, channels=8)
        packed = PackedOnnx()
        packed.add("Conv", packed.source(9, 4, 5), packed.dequantized((10, 9, 3, 3), "INT8", 0), pads=[1] * 4)
        for model, feed in [*small, (packed.model(1), packed.feed(1)), *(model() for model in MODELS[2:])]:
            check(model, feed, **options)
    elif family == "channels":
        for model in (split_block, odd_slices, towers, focus, copied_parts, moved_operands):
            check(*model(), **options)
    elif family == "packed":
        for rows in (1, 7):
            check((packed := of_each_form()).model(rows), packed.feed(rows), **options)
    elif family in SAMPLERS:
        kind = DataType.Unsigned8 if family == "FitPicture" else DataType.Float32
        assert_matches_reference(
            [draw_sample(family, kind, x, seed) for seed in range(3) for x in operations_of(family)],
            **options,
        )
    else:
        cases = gpu_cases(family.partition(".")[0], half=precision == "fp16")
        named = [case for case in cases if str(case) == family.partition(".")[2]]
        check_cases(draw_model(named or cases, seed=21, draws=8 if named else 1), **options)
    print(*{launch.name.rpartition("_")[0] for candidate in chosen for launch in candidate.launches})


if __name__ == "__main__":
    main(*sys.argv[1:])
