"""What Mesa's Mali compiler makes of the kernels."""

import platform

import numpy as np
import pytest

from armnn_cl import Picture
from armnn_cl.options import Setup
from perf import mali_cycles, mali_stats
from tests.helpers import onnx_models
from tests.helpers.algorithm_models import MODELS
from tests.helpers.cases import FAMILIES
from tests.helpers.decoders import Builder
from tests.helpers.frames import FORMATS, passing
from tests.helpers.harness import command, draw_model, gpu_cases, lowered, shared, unavailable
from tests.helpers.models import model_path
from tests.helpers.onnx_models import node
from tests.helpers.packed_models import of_each_form, wide_convolutions
from tests.helpers.products import products

pytestmark = pytest.mark.drivers
ESTIMATES = {"fp32": 0.1202, "fp16": 0.0921}  # of ResNet-8, in ms; lower them with each gain
AWKWARD = [
    ("Conv", (1, 48, 22, 22), (48, 48, 1, 1), {}),
    ("Conv", (1, 58, 56, 56), (58, 58, 1, 1), {}),
    ("Conv", (1, 27, 64, 64), (30, 27, 1, 1), {}),
    ("Conv", (1, 12, 64, 64), (32, 12, 3, 3), {"pads": [1] * 4}),
    ("ConvTranspose", (1, 32, 64, 64), (32, 32, 2, 2), {"strides": [2, 2]}),
]


@pytest.fixture(autouse=True)
def _compiler():
    if platform.machine() != "x86_64":
        pytest.skip("the emulated Mali compiler is set up only for x86-64")
    if not (mali_stats.HOME / "vendors/rusticl.icd").exists():
        unavailable("Mesa's Mali compiler (perf/mali_stats.py installs it)")


def first_choices(lowering):
    return [(step, launch) for step in lowering.steps for launch in next(lowering.candidates(step)).launches]


def compiled(gpu, launches, folder):
    """Return the kernels' names. Each must build without spills."""
    sources = {launch.name: launch.source for launch in launches}
    for name, source in sources.items():
        (folder / f"{name}.cl").write_text(source)
    outputs = mali_stats.compile_all(gpu, [folder / f"{name}.cl" for name in sources])
    faults = {name: mali_stats.fault(output) for name, output in zip(sources, outputs, strict=True)}
    assert not {name: fault for name, fault in faults.items() if fault}
    return list(sources)


@pytest.mark.parametrize(("precision", "ms"), ESTIMATES.items())
def test_the_estimate_of_a_small_network_has_not_grown(precision, ms, tmp_path):
    model, folder = shared("models/resnet8_cifar_f32.tflite"), tmp_path / "kernels"
    assert command("kernels", model, "--target", "mali-g610", "--precision", precision, "-o", folder).returncode == 0
    result = mali_cycles.estimate(folder)
    assert not result["failures"]
    assert result["total"]["floor_ms"] / 2 < result["total"]["estimate_ms"] <= 1.05 * ms


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("gpu", ["g610", "g52"])
def test_products_of_awkward_sizes_do_not_spill(gpu, precision, tmp_path):
    chosen = first_choices(lowered(products(AWKWARD)[0].SerializeToString(), f"mali-{gpu}", precision))
    assert compiled(gpu, [launch for step, launch in chosen if "Convolution" in step.nodes[0].type], tmp_path)


def test_a_dynamically_quantized_product_that_divides_does_not_spill(tmp_path):
    random, feed = np.random.default_rng(0), {"x": np.ones((1, 99, 512), np.float32)}
    constants = {"w": random.integers(0, 256, (512, 256), np.uint8), "s": np.float32(0.1), "z": np.uint8(70)}
    nodes = [node("DynamicQuantizeMatMul", ["x", "w", "s", "z"], ["a"], domain="com.microsoft")]
    nodes += [node("Add", ["a", "b"], ["c"]), node("Div", ["c", "s"], ["y"])]
    proto = onnx_models.model(nodes, feed | {"b": feed["x"][..., :256]}, constants=constants)
    launches = [launch for _, launch in first_choices(lowered(proto.SerializeToString(), "mali-g610"))]
    assert len(compiled("g610", launches, tmp_path)) == 3


@pytest.mark.parametrize(("gpu", "precision", "rows"), [("g610", "fp32", 1), ("g610", "fp32", 40), ("g52", "fp16", 40)])
def test_packed_weights_do_not_spill(gpu, precision, rows, tmp_path):
    chosen = first_choices(lowered(of_each_form().model(rows).SerializeToString(), f"mali-{gpu}", precision))
    assert compiled(gpu, [launch for _, launch in chosen if not launch.name.startswith("elementwise")], tmp_path)


def test_winograd_with_packed_filters_does_not_spill(tmp_path):
    chosen = first_choices(lowered(wide_convolutions().model(1).SerializeToString(), "mali-g610"))
    names = compiled("g610", [launch for _, launch in chosen if launch.name.startswith("winograd")], tmp_path)
    assert any(name.startswith("winograd_filters") for name in names)


@pytest.mark.parametrize(
    ("gpu", "name", "precision"),
    [
        ("g610", "mobilenet_v2_f32", "fp32"),
        ("g610", "mobilenet_v2_f32", "fp16"),
        ("g610", "mobilenet_v2_224_i8", "fp32"),
        ("g610", "mobilenet_v2_224_u8", "fp32"),
        ("g52", "mobilenet_v2_f32", "fp32"),
        ("g52", "mobilenet_v2_f32", "fp16"),
        ("g52", "mobilenet_v2_224_i8", "fp32"),
        ("t860", "mobilenet_v2_224_i8", "fp32"),
    ],
)
def test_a_sample_of_mobilenets_kernels_does_not_spill(gpu, name, precision, tmp_path):
    launches = [launch for _, launch in first_choices(lowered(model_path(name, tmp_path), f"mali-{gpu}", precision))]
    assert compiled(gpu, [*launches[:4], *launches[9:11], *launches[-4:]], tmp_path)


def test_depthwise_patches_do_not_spill(tmp_path):
    chosen = first_choices(lowered(model_path("blazeface_f16", tmp_path), "mali-g52", "fp16"))
    assert compiled("g52", [launch for _, launch in chosen if launch.name.startswith("depthwise")], tmp_path)


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family)])
def test_each_template_does_not_spill(family, tmp_path):
    chosen = first_choices(lowered(draw_model(gpu_cases(family), seed=31).contents(), "mali-g610"))
    by_kind = {(launch.name.rpartition("_")[0], step.nodes[0].type): launch for step, launch in chosen}
    assert compiled("g610", by_kind.values(), tmp_path)


@pytest.mark.parametrize("gpu", ["g610", "g52"])
def test_the_special_algorithms_do_not_spill(gpu, tmp_path):
    lowerings = [lowered(model()[0].SerializeToString(), f"mali-{gpu}") for model in MODELS]
    launches = [launch for lowering in lowerings for _, launch in first_choices(lowering)]
    candidates = (x for lowering in lowerings for step in lowering.steps for x in lowering.candidates(step))
    names = compiled(gpu, [*launches, *next(x for x in candidates if "inner" in x.label).launches], tmp_path)
    templates = {name.rpartition("_")[0] for name in names}
    assert templates >= {"winograd", "line_winograd", "attention", "inner_products", "transpose"}


@pytest.mark.parametrize(("queries", "keys"), [(1500, 1500), ("new", "frames")])
def test_attention_without_a_mask_does_not_spill(queries, keys, tmp_path):
    """These are Whisper's sizes, with a batch that is open."""
    add = Builder()
    rows = add.input("q", ["batch", queries, 384]), *(add.input(name, ["batch", keys, 384]) for name in "kv")
    q, k, v = (add("Transpose", add("Reshape", x, [0, 0, 6, 64]), perm=[0, 2, 1, 3]) for x in rows)
    mixed = add("MatMul", add("Softmax", add("MatMul", q, add("Transpose", k, perm=[0, 1, 3, 2]))), v)
    add.output("y", add("Transpose", mixed, perm=[0, 2, 1, 3]))
    setup = Setup(add.model().SerializeToString(), target="mali-g610", use_device=False)
    plans = setup.compiler.forecast_plans(dict.fromkeys("qkv", (1, 1500, 384)))
    (name,) = compiled("g610", [kernel for plan, _ in plans for kernel in plan.kernels], tmp_path)
    assert name.startswith("attention")


@pytest.mark.parametrize("gpu", ["g610", "g52", "t860"])
def test_camera_frames_do_not_spill(gpu, tmp_path):
    kernels = []
    for form in FORMATS:
        pictures = {"x": Picture(format=form, fit="letterbox")}
        setup = Setup(passing((1, 640, 640, 3)), target=f"mali-{gpu}", pictures=pictures, use_device=False)
        kernels += [kernel for plan, _ in setup.compiler.forecast_plans() for kernel in plan.kernels]
    assert len(compiled(gpu, kernels, tmp_path)) == len(FORMATS)
