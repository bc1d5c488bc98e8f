"""What Mesa's Mali compiler makes of the kernels."""

import platform

import pytest

from perf import mali_stats
from tests.helpers.algorithm_models import MODELS
from tests.helpers.cases import FAMILIES
from tests.helpers.harness import draw_model, gpu_cases, lowered, unavailable
from tests.helpers.models import model_path

pytestmark = pytest.mark.drivers


@pytest.fixture(autouse=True)
def _compiler():
    if platform.machine() != "x86_64":
        pytest.skip("the emulated Mali compiler is set up only for x86-64")
    if not (mali_stats.HOME / "vendors/rusticl.icd").exists():
        unavailable("Mesa's Mali compiler (perf/mali_stats.py installs it)")


def first_choices(lowering):
    return [(step, launch) for step in lowering.steps for launch in next(lowering.candidates(step)).launches]


def compiled(gpu, launches, folder):
    """The figures by kernel name. Each kernel must build without spills."""
    sources = {launch.name: launch.source for launch in launches}
    for name, source in sources.items():
        (folder / f"{name}.cl").write_text(source)
    rows = dict(zip(sources, mali_stats.figures(gpu, [folder / f"{name}.cl" for name in sources]), strict=True))
    assert not {name: row for name, row in rows.items() if isinstance(row, str) or row["spills"]}
    return rows


def test_mobilenet_in_float32_on_the_g610(tmp_path):
    lowering = lowered(model_path("mobilenet_v2_f32", tmp_path), "mali-g610")
    chosen = first_choices(lowering)
    assert sum(len(list(launch.ranges(launch.group, lowering.context.target))) for _, launch in chosen) <= 56
    rows = compiled("g610", [launch for _, launch in chosen], tmp_path)
    pointwise = [
        rows[launch.name]
        for step, launch in chosen
        if step.nodes[0].type == "Convolution2d" and step.nodes[0].inputs[1].shape[1:3] == (1, 1)
    ]
    assert sum(row["ldst"] for row in pointwise) <= 15 * sum(row["arith"] for row in pointwise)


@pytest.mark.parametrize(
    ("gpu", "name", "precision"),
    [
        ("g610", "mobilenet_v2_f32", "fp16"),
        ("g610", "mobilenet_v2_224_i8", "fp32"),
        ("g610", "mobilenet_v2_224_u8", "fp32"),
        ("g52", "mobilenet_v2_f32", "fp32"),
        ("g52", "mobilenet_v2_f32", "fp16"),
        ("g52", "mobilenet_v2_224_i8", "fp32"),
    ],
)
def test_a_sample_of_mobilenets_kernels_does_not_spill(gpu, name, precision, tmp_path):
    launches = [launch for _, launch in first_choices(lowered(model_path(name, tmp_path), f"mali-{gpu}", precision))]
    assert compiled(gpu, [*launches[:4], *launches[9:11], *launches[-4:]], tmp_path)


@pytest.mark.parametrize("family", [family for family in FAMILIES if gpu_cases(family)])
def test_each_template_does_not_spill(family, tmp_path):
    chosen = first_choices(lowered(draw_model(gpu_cases(family), seed=31).contents(), "mali-g610"))
    by_kind = {(launch.name.rpartition("_")[0], step.nodes[0].type): launch for step, launch in chosen}
    assert compiled("g610", by_kind.values(), tmp_path)


@pytest.mark.parametrize("gpu", ["g610", "g52"])
def test_the_special_algorithms_do_not_spill(gpu, tmp_path):
    lowerings = [lowered(model()[0].SerializeToString(), f"mali-{gpu}") for model in MODELS]
    rows = compiled(gpu, [launch for lowering in lowerings for _, launch in first_choices(lowering)], tmp_path)
    assert {name.rpartition("_")[0] for name in rows} >= {"winograd", "attention", "inner_products", "transpose"}
