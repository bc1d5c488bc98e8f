"""Drivers without an ICD file, and what `devices` says when there is no GPU."""

import ctypes.util
import json
import os
from dataclasses import replace
from pathlib import Path

import pyopencl as cl
import pytest

from armnn_cl import DeviceError, Executor
from armnn_cl.cli import machine
from armnn_cl.cli.demo import MODEL
from armnn_cl.folders import cache_folder
from armnn_cl.runtime.opencl import devices, drivers
from tests.helpers.harness import command, unavailable

# Any library with the loader's entry point counts as a driver that loads, and the one behind pyopencl has it.
LOADS = Path(cl._cl.__file__)


@pytest.fixture
def pocl():
    """The system's PoCL, which stands in for libmali."""
    name = ctypes.util.find_library("pocl")
    found = [library for pattern in (f"lib/*/{name}", f"lib*/{name}") for library in Path("/usr").glob(pattern)]
    return found[0] if found else unavailable("the system's PoCL")


def listed(**environment):
    return json.loads(command("devices", "--json", **environment).stdout)


@pytest.mark.drivers
def test_a_driver_without_an_icd_file_is_found_and_used(pocl, tmp_path):
    (tmp_path / "vendors").mkdir()
    (tmp_path / "vendors/mali.icd").write_text("/removed/libmali.so\n")
    hidden = {"OCL_ICD_VENDORS": tmp_path / "vendors", "OCL_ICD_FILENAMES": "", "LD_LIBRARY_PATH": tmp_path}
    before = listed(**hidden)["devices"]
    assert len(listed(**hidden | {"OCL_ICD_FILENAMES": pocl})["devices"]) == len(before) + 1
    (tmp_path / "libmali.so.1").symlink_to(pocl)
    after = listed(**hidden)["devices"]
    assert len(after) == len(before) + 1
    done = command("profile", MODEL, "--backends", "GpuAcc", "--json", **hidden)
    assert json.loads(done.stdout)["device"].startswith(after[0]["name"])


@pytest.mark.drivers
def test_a_library_that_is_added_hides_no_registered_driver(pocl, tmp_path):
    (tmp_path / "libmali.so").write_text("This is no library, though it is named like one, and is long enough for one.")
    found = listed(LD_LIBRARY_PATH=tmp_path)
    assert found["devices"] == listed()["devices"] != []
    assert "libmali.so: invalid ELF header" in found["problems"][0]


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Makes files in an otherwise empty file system. A library without a text is one that loads."""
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
            if name.startswith("lib/") and not text:
                (tmp_path / name).symlink_to(LOADS)
            else:
                (tmp_path / name).write_text(text.replace("@", f"{tmp_path}/lib/"))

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
        (["panthor", "lib/libRusticl.so", "vendors/rusticl.icd=@libRusticl.so"], "set RUSTICL_ENABLE=panfrost"),
    ],
)
def test_the_advice_fits_the_board(board, files, advice):
    board(*files)
    assert advice in drivers.diagnose()[0]


def test_a_device_node_without_access_is_named(board, monkeypatch):
    board("dev/mali0", "lib/libmali.so")
    monkeypatch.setattr(os, "access", lambda *_: False)
    (advice,) = drivers.diagnose()
    assert "no access to" in advice
    assert "mali0" in advice


def test_the_best_library_is_taken_and_a_registered_one_is_not_loaded_twice(board):
    board("lib/libmali.so", "lib/libmali-hook.so.1", "lib/libMaliOpenCL.so.1")
    assert found_names() == ["libMaliOpenCL.so.1"]
    board("vendors/mali.icd=@libMaliOpenCL.so.1\n")
    assert found_names() == []


def found_names():
    return [Path(library).name for library in drivers.unregistered()]


def test_neither_a_stale_icd_file_nor_a_broken_library_stops_the_search(board):
    board("vendors/mali.icd=@libmali-gone.so", "lib/libMaliOpenCL.so.1=broken", "lib/libmali.so")
    assert found_names() == ["libmali.so"]


@pytest.mark.parametrize("device_file", [[], ["dev/mali0"]])
@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("lib/libmali.so=broken", "libmali.so: file too short"),
        ("vendors/mali.icd=@libmali.so", "libmali.so: cannot open shared object file"),
        ("vendors/mali.icd=libm.so.6", "undefined symbol: clGetExtensionFunctionAddress"),
        ("vendors/mali.icd=lib\x1b[2J.so", "lib\\x1b[2J.so: cannot open"),
    ],
)
def test_the_reason_why_a_library_does_not_load_is_quoted(board, device_file, file, reason):
    board(file, *device_file)
    problems = drivers.diagnose()
    assert reason in problems[0]
    assert "shows no device" not in " ".join(problems)


def test_the_loader_gets_a_folder_of_icd_files_and_children_do_not(board):
    board("lib/libmali.so", "vendors/other.icd=libother.so")
    before = dict(os.environ)
    with drivers.all_registered():
        folder = Path(os.environ["OCL_ICD_VENDORS"])
        assert drivers.in_icd_files() == [str(LOADS.resolve()), "libother.so"]
    assert (dict(os.environ), folder.exists()) == (before, False)


def test_an_empty_variable_is_kept_from_the_loader(board, monkeypatch):
    """The loader of pyopencl 2026.1.5 writes past its table for it, and the process crashes as it ends."""
    monkeypatch.setenv("OCL_ICD_FILENAMES", "")
    with drivers.all_registered():
        assert "OCL_ICD_FILENAMES" not in os.environ


def test_without_a_temporary_folder_the_loader_gets_the_variable(board, tmp_path, monkeypatch):
    board("lib/libmali.so")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    with drivers.all_registered():
        assert drivers.in_variable() == [str(tmp_path / "lib/libmali.so")]


def test_only_a_machine_without_a_cpu_runtime_is_told_to_install_one(request):
    device = devices.list_devices(cache_folder())[0]
    request.getfixturevalue("board")  # only now: the loader must not start on the empty board
    processor = replace(device, facts=replace(device.facts, is_cpu=True))
    assert "pocl" in " ".join(devices.Survey([], []).problems())
    (advice,) = devices.Survey([processor], []).problems()
    assert "libmali" in advice
    assert "pocl" not in advice


def test_an_opencl_1_1_device_is_listed_as_unusable_and_never_chosen(monkeypatch, capsys):
    monkeypatch.setattr(cl.Device, "version", "OpenCL 1.1 Mesa 25.0.7")
    machine.devices(json=True)
    found = json.loads(capsys.readouterr().out)
    assert found["devices"] == []
    assert {device["reason"] for device in found["unusable"]} == {"it has OpenCL 1.1, and the kernels need 1.2"}
    machine.devices()
    assert "is unusable: it has OpenCL 1.1" in capsys.readouterr().out
    for wanted in (None, 0, found["unusable"][0]["name"]):
        with pytest.raises(DeviceError, match=r"is unusable: it has OpenCL 1\.1"):
            Executor(MODEL, ["GpuAcc"], device=wanted)
