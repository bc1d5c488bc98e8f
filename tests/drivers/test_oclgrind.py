"""Every template under Oclgrind, which reports accesses out of bounds and races, but only on standard error."""

import re
import shutil

import pytest

from armnn_cl.folders import data_folder
from tests.helpers.cases import FAMILIES
from tests.helpers.harness import gpu_cases, python, unavailable

pytestmark = pytest.mark.drivers
RUNS = [
    *((family, "mali-g610", "fp32", "buffers") for family in FAMILIES if gpu_cases(family)),
    ("weighted", "mali-g52", "fp16", "images"),
    ("weighted.convolution-float32", "nvidia", "fp32", "first"),
    ("weighted.pointwise_convolution-float32", "nvidia", "fp32", "first"),
    ("Normalization", "mali-g610", "fp32", "first"),
    ("CumProd", "mali-g610", "fp32", "first"),
    ("DynamicQuantizeLinear", "mali-g610", "fp32", "first"),
    ("FitPicture", "mali-g610", "fp32", "first"),
    ("GridSample", "mali-g610", "fp32", "first"),
    ("Random", "mali-g610", "fp32", "first"),
    ("Gru", "mali-g610", "fp32", "first"),
    ("Rnn", "mali-g610", "fp32", "buffers"),
    ("algorithms", "mali-g610", "fp32", "special"),
    ("decoding", "mali-g610", "fp32", "first"),
    ("packed", "mali-g610", "fp32", "first"),
    ("packed", "cpu", "fp32", "first"),
    ("channels", "mali-g610", "fp32", "first"),
    ("weighted", "cpu", "fp16", "first"),
]


def under_oclgrind(*run):
    if not shutil.which("oclgrind"):
        unavailable("Oclgrind")
    words = ["oclgrind", "--data-races", "--max-wgsize", "64"]
    if "images" not in run:  # it takes every pixel at a computed place for uninitialized
        words.append("--uninitialized")
    return python("-m", "tests.drivers.under_oclgrind", *run, before=words, OCL_ICD_FILENAMES="")


def test_every_template_runs_clean():
    ran = set()
    for run in RUNS:
        done = under_oclgrind(*run)
        # Only LiteRT, the oracle, may have said something.
        assert (done.returncode, re.sub(r"WARNING: Read-only tensor.*\n", "", done.stderr)[:3000]) == (0, ""), run
        ran.update(done.stdout.split())
    templates = {file.stem: file.read_text() for file in data_folder("kernels_cl").glob("*.mako")}
    assert {name for name, text in templates.items() if "<%inherit" in text and "next.body()" not in text} <= ran


def test_a_planted_overrun_is_reported():
    assert "Invalid write" in under_oclgrind("spatial", "mali-g610", "fp32", "overrun").stderr
