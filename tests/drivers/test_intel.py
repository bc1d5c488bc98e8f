"""Intel's CPU runtime: the one here that computes with halves and has the Khronos dot product."""

import platform

import numpy as np
import pytest

from armnn_cl import Executor, Picture
from armnn_cl.folders import cache_folder
from armnn_cl.runtime.opencl import building as compiler
from armnn_cl.runtime.opencl.devices import list_devices
from tests.helpers.algorithm_models import Builder
from tests.helpers.cases import FAMILIES
from tests.helpers.frames import FORMATS, by_opencv, convolving, noise
from tests.helpers.harness import (
    HALF_ERROR,
    assert_same,
    check_cases,
    choose_candidates,
    draw_model,
    gpu_cases,
    in_rotation,
    unavailable,
)
from tests.helpers.models import assert_agrees
from tests.helpers.onnx_models import onnx_runtime

pytestmark = pytest.mark.drivers
DEVICE = "Intel(R) OpenCL"


@pytest.fixture(autouse=True)
def _intel():
    if platform.machine() != "x86_64":
        pytest.skip("Intel's runtime exists only for x86-64")
    if not any(device.platform == DEVICE for device in list_devices(cache_folder())):
        unavailable("Intel's CPU runtime (named in OCL_ICD_FILENAMES)")


def edit_sources(monkeypatch, edit):
    build = compiler.build
    monkeypatch.setattr(
        compiler, "build", lambda context, device, source, cache: build(context, device, edit(source), cache)
    )


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family)])
@pytest.mark.parametrize(("seed", "target"), [(11, "mali-t860"), (12, "intel")])
def test_cases(family, seed, target, monkeypatch):
    choose_candidates(monkeypatch, in_rotation())
    check_cases(draw_model(gpu_cases(family), seed), device=DEVICE, target=target)


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family, half=True)])
def test_cases_with_half_arithmetic(family, monkeypatch):
    choose_candidates(monkeypatch, in_rotation())
    edit_sources(
        monkeypatch, lambda source: source + "\n#if defined(LOAD_HALVES) && !defined(HALF_ARITHMETIC)\n#error\n#endif\n"
    )
    check_cases(draw_model(gpu_cases(family, half=True), 13, 2), device=DEVICE, target="mali-g610", precision="fp16")


def test_a_team_reads_what_its_members_wrote_before_the_barrier():
    """Whole chunks of keys leave a loop so regular that the compiler moves reads of local memory about in it."""
    build = Builder(0)
    queries, keys, values = (build("Relu", build.input(2, 128, 32)) for _ in range(3))
    scores = build("Mul", build("MatMul", queries, build("Transpose", keys, perm=[0, 2, 1])), 0.2)
    build.outputs.append(build("Relu", build("MatMul", build("Softmax", scores), values)))
    proto, feed = build.finish()
    options = {"device": DEVICE, "target": "mali-g610", "precision": "fp16"}
    with Executor(proto.SerializeToString(), ["GpuAcc"], **options) as executor:
        assert_same(executor.run(feed), onnx_runtime(proto, feed), error=HALF_ERROR)


def arm_prelude(branch, off_by):
    """No runtime here has Arm's built-ins, so they are written out as its extensions define them."""
    lines = [f"#define cl_arm_integer_dot_product{'_accumulate' if branch == 'arm_dot_acc' else ''}_int8 1"]
    for byte, word in (("char", "int"), ("uchar", "uint")):
        more, start = (f", {word} sum", "sum") if branch == "arm_dot_acc" else ("", "0")
        products = " + ".join(f"a.s{lane} * b.s{lane}" for lane in range(4))
        head = f"__attribute__((overloadable)) {word} {branch}({byte}4 a, {byte}4 b{more})"
        lines.append(f"{head} {{ return {start} + {products} + {off_by}; }}")
    return "\n".join([*lines, ""])


BRANCHES = {
    "arm_dot_acc": lambda source, off_by: arm_prelude("arm_dot_acc", off_by) + source,
    "arm_dot": lambda source, off_by: arm_prelude("arm_dot", off_by) + source,
    "khronos": lambda source, off_by: source.replace("+ dot(", f"+ {off_by} + dot("),
    "portable": lambda source, off_by: (
        "#undef __opencl_c_integer_dot_product_input_4x8bit\n"
        + source.replace("part0_0 = 0.0f", f"part0_0 = {off_by}.0f")
    ),
}


@pytest.mark.parametrize("branch", BRANCHES)
def test_each_dot_product_is_exact_and_is_the_one_that_runs(branch):
    cases = [case for case in gpu_cases("weighted") if str(case) in ("convolution-int8", "convolution-uint8")]
    with pytest.MonkeyPatch.context() as patch:
        edit_sources(patch, lambda source: BRANCHES[branch](source, 0))
        check_cases(draw_model(cases, 14, 2), device=DEVICE, target="mali-g610")
    for case in cases:
        with pytest.MonkeyPatch.context() as patch:
            edit_sources(patch, lambda source: BRANCHES[branch](source, 999))
            with pytest.raises(AssertionError, match="wrong"):
                check_cases(draw_model([case], 14), device=DEVICE, target="mali-g610")


@pytest.mark.parametrize(
    ("name", "target", "precision"),
    [
        ("mobilenet_v2_224_i8", "mali-g610", "fp32"),
        ("mobilenet_v2_224_u8", "mali-g52", "fp32"),
        ("mobilenet_v2_f32", "mali-g610", "fp16"),
        ("blazeface_f16", "mali-t860", "fp16"),
        ("resnet8_cifar_i8", "mali-t860", "fp32"),
        ("deeplabv3_257_f32", "nvidia", "fp32"),
    ],
)
def test_models(name, target, precision, tmp_path):
    options = {"device": DEVICE, "target": target, "precision": precision}
    assert_agrees(name, tmp_path, exact=precision == "fp32", no_fallback=True, **options)


@pytest.mark.parametrize("form", FORMATS)
def test_camera_frames_in_fp16(form):
    source, frame = convolving(48, 64), noise(form, 1080, 1920)
    pictures = {"x": Picture(format=form, fit="letterbox", std=255)}
    ours = Executor(source, ["GpuAcc"], DEVICE, "mali-g610", "fp16", pictures=pictures).run(frame)
    x = by_opencv(frame, form, "letterbox", 48, 64).transpose(2, 0, 1)[None] / np.float32(255)
    np.testing.assert_allclose(ours["y"], Executor(source, ["CpuRef"]).run(x)["y"], atol=0.02)
