"""What runs under Oclgrind: `python -m tests.drivers.under_oclgrind FAMILY TARGET PRECISION CHOICE`.

FAMILY is a family of cases, one case as `family.case`, a layer type, `algorithms`, `decoding`, `packed` or `channels`.
It prints the templates that ran.
"""

import math
import re
import sys
from typing import ClassVar

import numpy as np
import pytest

from armnn_cl import DataType, Executor
from armnn_cl.compiler.ops import line_winograd, winograd
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl.memory import DeviceMemory, cl, in_stored_order, layout_of, outermost_of
from tests.helpers.algorithm_models import MODELS, check
from tests.helpers.channel_models import copied_parts, focus, moved_operands, odd_slices, split_block, towers
from tests.helpers.decoders import Builder, caches_of, empty_past, llama, step_feed
from tests.helpers.harness import assert_same, check_cases, choose_candidates, draw_model, gpu_cases, in_rotation
from tests.helpers.onnx_models import onnx_runtime
from tests.helpers.packed_models import PackedOnnx, of_each_form
from tests.helpers.rule_rows import assert_matches_reference, operations_of
from tests.helpers.samples.sampling import SAMPLERS, draw_sample


def upload_whole(memory, queue, tensor, values):
    """After a write from the host to a part of a buffer, Oclgrind takes the rest for uninitialized for good."""
    buffer = memory.buffers[layout_of(memory._plan, tensor, memory._numbers)[0]]
    stored = in_stored_order(np.asarray(values), outermost_of(memory._plan, tensor))
    return cl.enqueue_copy(queue, buffer, stored.tobytes().ljust(buffer.size, b"\xff"))


class KeptBuffer(cl.Buffer):
    """Oclgrind gives a new buffer the record of a freed one, and takes all beyond that one's end for uninitialized."""

    kept: ClassVar[list] = []

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.kept.append(self)

    def release(self):
        pass


def decode(**options):
    """Extend a kept cache by a prompt and two tokens, and update one of a fixed size three times."""
    proto = llama(layers=1)
    past = empty_past(proto)
    with Executor(proto.SerializeToString(), ["GpuAcc"], **options) as executor:
        for ids in ([1, 2, 3], [4], [5]):
            feed = step_feed(proto, ids, past)
            outputs = executor.run(feed, keep=list(caches_of(proto)))
            right = onnx_runtime(proto, {name: np.asarray(value) for name, value in feed.items()})
            assert_same({"logits": outputs["logits"]}, {"logits": right["logits"]})
            past = {name: outputs[present] for present, name in caches_of(proto).items()}
    add = Builder()
    operands = add.input("past", [9, 22]), add.input("rows", [2, 1], np.int64), add.input("new", [2, 22])
    add.output("present", add("ScatterND", *operands))
    cache = right = add.noise(9, 22)
    with Executor(add.model().SerializeToString(), ["GpuAcc"], **options) as executor:
        for rows in ([0, 8], [3, 1], [8, 4]):
            feed = {"past": cache, "rows": np.array(rows)[:, None], "new": add.noise(2, 22)}
            cache = executor.run(feed, keep=["present"])["present"]
            right[rows] = feed["new"]
    assert np.array_equal(cache, right)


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
    choose_candidates(patch, choosers.get(choice, lambda candidates: candidates[0]))
    templates = set()

    def noting_build(context, device, source, cache):
        templates.update(re.findall(r"kernel void (\w+)_\w+\(", source))
        source = source.replace("output, row", "output, 4 + row") if choice == "overrun" else source
        return build(context, device, source, cache)

    patch.setattr(compiler, "build", noting_build)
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
    elif family == "decoding":
        decode(**options)
    elif family == "packed":
        for rows in (1, 7):
            check((packed := of_each_form()).model(rows), packed.feed(rows), **options)
    elif family in SAMPLERS:
        kind = {"FitPicture": DataType.Unsigned8, "Random": DataType.Signed32}.get(family, DataType.Float32)
        assert_matches_reference(
            [draw_sample(family, kind, x, seed) for seed in range(3) for x in operations_of(family)],
            **options,
        )
    else:
        cases = gpu_cases(family.partition(".")[0], half=precision == "fp16")
        named = [case for case in cases if str(case) == family.partition(".")[2]]
        check_cases(draw_model(named or cases, seed=21, draws=8 if named else 1), **options)
    print(*templates)


if __name__ == "__main__":
    main(*sys.argv[1:])
