"""Whole commands on aarch64, under qemu: on PoCL, and on Mesa's simulated Mali-G610."""

import json
import platform

import pytest

from armnn_cl.cli.demo import MODEL, SHOWN_DIGIT
from tests.drivers import emulated
from tests.helpers.harness import unavailable

pytestmark = pytest.mark.drivers


@pytest.fixture(autouse=True)
def _root():
    if platform.machine() != "x86_64":
        pytest.skip("the emulated board is set up only for x86-64; on Arm the other tests run on aarch64 PoCL")
    if not emulated.INSTALLED.exists():
        unavailable("The emulated board (`python -m tests.drivers.emulated` installs it)")


def output(driver, *arguments):
    done = emulated.python(driver, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_demo_and_verify_on_aarch64_pocl():
    """One test, so that the second command finds the kernels that the first has compiled."""
    assert "the network reads 7" in output("pocl", "-m", "armnn_cl", "demo", "--backends", "GpuAcc")
    result = json.loads(output("pocl", "-m", "armnn_cl", "verify", MODEL, "--backends", "GpuAcc", "--json"))
    assert result["ok"]
    assert "Portable Computing Language" in result["device"]


def test_the_simulated_g610_is_found_to_execute_nothing():
    found = json.loads(output("g610", "-m", "tests.drivers.on_simulated_g610"))
    assert (found["target"], found["dot_product"]) == ("mali-g610", None)  # Mesa 25.0 emulates the one that it lists
    assert (found["digit"], found["backends"]) == (SHOWN_DIGIT, ["CpuRef"])
    assert any("the OpenCL driver has a fault" in warning for warning in found["warnings"])
    assert "execute nothing" in found["error"]
    assert found["unchecked_backends"] == ["GpuAcc"]
    assert found["unchecked_steps"] == 4
