"""Which profile a device gets, and that launches keep within its limits."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armnn_cl.ir.sizes import ceiling
from armnn_cl.placement.targets import DeviceFacts, Limits, load_target, target_for, target_names
from armnn_cl.plan.format import cut_into_parts
from tests.helpers.harness import draw_model, gpu_cases, lowered, shared

PUBLISHED = {  # by the start of a device's id: its profile, and whether that is only the nearest
    "mali-g610": ("mali-g610", False),
    "mali-g52": ("mali-g52", False),
    "mali-g31": ("mali-g31", False),
    "mali-g71": ("mali-g31", True),
    "mali-t860": ("mali-t860", False),
    "mali-t628": ("mali-t860", True),
    "adreno": ("adreno", False),
    "intel": ("intel", False),
    "nvidia": ("nvidia", False),
}
SMALL = Limits(64, (16, 8), 4096, 2**30, (0, 0))


def gpu(name, vendor="", limits=SMALL):
    return DeviceFacts(name, vendor, False, 2, 4, limits)


@pytest.fixture(scope="module")
def model():
    return draw_model(gpu_cases("weighted") + gpu_cases("reduction"), seed=5).contents()


def assert_within_limits(model, target):
    lowering, limits = lowered(model, target), target.limits
    for launch in (launch for step in lowering.steps for x in lowering.candidates(step) for launch in x.launches):
        assert math.prod(launch.group) <= limits.group_size
        assert all(side <= most for side, most in zip(launch.group, limits.group_sides, strict=True))
        assert all(
            size[0] % launch.group[0] == size[1] % launch.group[1] == 0
            for _, size in cut_into_parts(launch.items, launch.group, launch.work, target.launch_work)
        )
        assert sum(8 if x.kind != "scalar" else 4 for x in launch.parameters) <= 1024
        for image in (x.value for x in launch.parameters if x.kind == "image"):
            assert image.shape[1] <= limits.image_sides[0]
            assert image.shape[0] <= limits.image_sides[1]


def test_published_devices_get_their_profiles_and_keep_their_limits(model):
    for device in json.loads(shared("reference/devices.json").read_text())["devices"]:
        expected = next(profile for start, profile in PUBLISHED.items() if device["id"].startswith(start))
        usual = load_target(expected[0]).limits  # for what a report leaves out
        limits = Limits(
            device["max_work_group_size"] or usual.group_size,
            tuple(device["max_work_item_sizes"] or usual.group_sides)[:2],
            device["local_mem_bytes"] or usual.local_bytes,
            device["max_alloc_bytes"] or usual.buffer_bytes,
            tuple(device["image2d_max"] or (0, 0)),
        )
        target = target_for(gpu(device["name"] or device["id"], limits=limits))
        assert (target.name, target.guessed, target.limits) == (*expected, limits), device["id"]
        assert_within_limits(model, target)


@pytest.mark.parametrize(
    ("name", "vendor", "profile", "guessed"),
    [
        ("Mali-LODX r0p0", "ARM", "mali-g610", False),
        ("Mali-G57 MC2 (Panfrost)", "Arm", "mali-g57", False),
        ("Mali-G78 r1p1", "ARM", "mali-g57", True),
        ("Mali-G310", "ARM", "mali-g610", True),
        ("Mali-G715-Immortalis", "ARM", "mali-g610", True),
        ("Mali-G76", "ARM", "mali-g52", True),
        ("gfx1100", "Advanced Micro Devices, Inc.", "amd", False),
        ("Tesla T4", "NVIDIA Corporation", "nvidia", False),
        ("Vivante OpenCL Device GC7000", "Vivante Corporation", "generic", True),
    ],
)
def test_a_gpu_gets_its_profile_or_the_nearest(name, vendor, profile, guessed):
    target = target_for(gpu(name, vendor))
    assert (target.name, target.guessed) == (profile, guessed)


@pytest.mark.parametrize("name", target_names())
def test_a_devices_limits_override_any_profile(model, name):
    assert_within_limits(model, target_for(gpu("Small"), name))


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)), st.sampled_from([(1, 1), (4, 16), (8, 2)]), st.integers(0, 9000)
)
def test_the_parts_of_a_long_launch_cover_each_item_once(items, group, work):
    counts = np.zeros([ceiling(count, side) * side for count, side in zip(items, group, strict=True)], int)
    for (x, y), (width, height) in cut_into_parts(items, group, work, 1000):
        counts[x : x + width, y : y + height] += 1
        one_slice = width == group[0] or height == group[1]
        assert one_slice or work * width * height / counts.size <= 1000
    assert np.all(counts == 1)
