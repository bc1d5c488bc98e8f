"""Fixtures that run the command line in this process."""

import sys

import pytest

from armnn_cl.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command on CpuRef in a folder of its own, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["armnn-cl", "run", *map(str, arguments), "--backends", "CpuRef"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its status, output and messages."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["armnn-cl", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
