"""Drivers without an ICD file, and what `devices` says when there is no GPU."""

import ctypes.util
import json
import os
from pathlib import Path

import pytest

from armnn_cl.cli.demo import MODEL
from armnn_cl.runtime.opencl import drivers
from tests.helpers.harness import command, unavailable


@pytest.mark.drivers
def test_a_driver_without_an_icd_file_is_found_and_used(tmp_path):
    name = ctypes.util.find_library("pocl")
    found = [library for folder in ("/usr/lib", "/usr/lib64") for library in Path(folder).glob(f"**/{name}")]
    if not found:
        unavailable("the system's PoCL")
    (tmp_path / "vendors").mkdir()
    hidden = {"OCL_ICD_VENDORS": tmp_path / "vendors", "OCL_ICD_FILENAMES": "", "LD_LIBRARY_PATH": tmp_path}
    before = json.loads(command("devices", "--json", **hidden).stdout)["devices"]
    (tmp_path / "libmali.so.1").symlink_to(found[0])
    after = json.loads(command("devices", "--json", **hidden).stdout)["devices"]
    assert len(after) == len(before) + 1
    done = command("profile", MODEL, "--backends", "GpuAcc", "--json", **hidden)
    assert json.loads(done.stdout)["device"].startswith(after[0]["name"])


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Makes files in an otherwise empty file system."""
    monkeypatch.setattr(drivers, "LIBRARY_FOLDERS", [str(tmp_path / "lib")])
    monkeypatch.setattr(drivers, "DEVICE_NODES", tmp_path / "dev")
    monkeypatch.setattr(drivers, "PANFROST_MODULES", [tmp_path / "panthor"])
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    for variable in ("OCL_ICD_FILENAMES", "LD_LIBRARY_PATH", "RUSTICL_ENABLE"):
        monkeypatch.delenv(variable, raising=False)
    for folder in ("lib", "dev", "vendors"):
        (tmp_path / folder).mkdir()

    def make(*files):
        for name, _, text in (file.partition("=") for file in files):
            (tmp_path / name).write_text(text)

    return make


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ([], "No OpenCL driver for a GPU was found"),
        (["dev/mali0"], "but no libmali"),
        (["lib/libmali.so"], "A container needs --device"),
        (["lib/libmali.so", "panthor"], "needs Rusticl instead"),
        (["lib/libmali.so", "dev/mali0"], "may not match the kernel's Mali driver"),
        (["panthor"], "Install mesa-opencl-icd"),
        (["panthor", "vendors/rusticl.icd=libRusticlOpenCL.so.1"], "set RUSTICL_ENABLE=panfrost"),
    ],
)
def test_the_advice_fits_the_board(board, files, advice):
    board(*files)
    assert advice in drivers.diagnose()[0]


def test_a_device_node_without_access_is_named(board, monkeypatch):
    board("dev/mali0", "vendors/mali.icd=libmali.so")
    monkeypatch.setattr(os, "access", lambda *_: False)
    (advice,) = drivers.diagnose()
    assert "no access to" in advice
    assert "mali0" in advice


def test_the_best_library_is_taken_and_a_registered_one_is_not_loaded_twice(board):
    board("lib/libmali.so", "lib/libmali-hook.so.1", "lib/libMaliOpenCL.so.1")
    assert [library.name for library in drivers.unregistered()] == ["libMaliOpenCL.so.1"]
    board("vendors/mali.icd=libMaliOpenCL.so.1\n")
    assert drivers.loader_settings() == {}
