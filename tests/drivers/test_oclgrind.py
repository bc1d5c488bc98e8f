"""Every template under Oclgrind, which reports accesses out of bounds and races, but only on standard error."""

import shutil

import pytest

from armnn_cl.folders import data_folder
from tests.cases import FAMILIES
from tests.harness import gpu_cases, python, unavailable

pytestmark = pytest.mark.drivers
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized", "--check-api", "--max-wgsize", "64"]


def under_oclgrind(*arguments):
    if not shutil.which("oclgrind"):
        unavailable("Oclgrind")
    return python("-m", "tests.drivers.under_oclgrind", *arguments, before=OCLGRIND, OCL_ICD_FILENAMES="")


def test_every_template_runs_clean():
    runs = [(family, "mali-g610", "fp32") for family in FAMILIES if gpu_cases(family)]
    runs += [("weighted", "nvidia", "fp32"), ("weighted", "mali-g52", "fp16"), ("weighted", "cpu", "fp32")]
    ran = set()
    for run in runs:
        done = under_oclgrind(*run)
        assert (done.returncode, done.stderr[:3000]) == (0, ""), run
        ran.update(done.stdout.split())
    assert ran == {file.stem for file in data_folder("kernels_cl").glob("*.mako") if "<%inherit" in file.read_text()}


def test_a_planted_overrun_is_reported():
    assert "Invalid write" in under_oclgrind("spatial", "mali-g610", "fp32", "planted").stderr
