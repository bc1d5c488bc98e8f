"""Runs `armnn-cl exec` in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.helpers.harness import ROOT

EXEC = [sys.executable, "-m", "armnn_cl", "exec"]


def environment(**changes):
    """The tests' own, in which programs neither download nor report."""
    quiet = ["ORT_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "YOLO_OFFLINE"]
    return os.environ | dict.fromkeys(quiet, "1") | {"YOLO_AUTOINSTALL": "0", "PYTHONPATH": str(ROOT)} | changes


def script(folder, source, python=sys.executable):
    """The command that runs this source."""
    (folder / "program.py").write_text(textwrap.dedent(source))
    return [str(python), "program.py"]


def run(folder, command, status=0, **changes):
    changes = {"YOLO_CONFIG_DIR": str(folder)} | changes  # or else Ultralytics writes to the home folder
    done = subprocess.run(command, cwd=folder, env=environment(**changes), capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def execute(folder, command, *options, status=0, **changes):
    """The finished process, with the summary's `models` by their files' names."""
    done = run(folder, [*EXEC, *options, "--summary", "summary.json", "--", *command], status, **changes)
    done.models = {Path(x["model"]).name: x for x in json.loads((folder / "summary.json").read_text())["models"]}
    return done
