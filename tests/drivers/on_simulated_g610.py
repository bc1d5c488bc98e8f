"""Loads, runs and profiles the demo's model, and prints what happened as JSON. It runs in the emulated board."""

import json
import warnings

import numpy as np

from armnn_cl import DeviceError, Executor
from armnn_cl.cli.demo import MODEL, SHOWN_DIGIT, draw_digit
from armnn_cl.folders import cache_folder
from armnn_cl.placement.targets import target_for
from armnn_cl.runtime.opencl.backend import OpenCLBackend
from armnn_cl.runtime.opencl.devices import list_devices


def backends(executor):
    return sorted({layer.backend for layer in executor.report.layers})


def observe():
    (device,) = list_devices(cache_folder())
    found = {"target": target_for(device.facts).name, "dot_product": device.dot_product, "error": ""}
    picture = draw_digit(SHOWN_DIGIT, np.random.default_rng(0))[None]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with Executor(MODEL) as executor:
            found["digit"] = int(executor.run(picture)["probabilities"].argmax())
            found["backends"] = backends(executor)
    found["warnings"] = [str(warning.message) for warning in caught]
    try:
        Executor(MODEL, ["GpuAcc"])
    except DeviceError as error:
        found["error"] = str(error)

    # Only without the check do a run and a profile go through Mesa's API. Their results mean nothing.
    OpenCLBackend.checks_kernels = False
    with Executor(MODEL, ["GpuAcc"]) as executor:
        executor.run(picture)
        found["unchecked_steps"] = len(executor.profile(picture, runs=1).steps)
        found["unchecked_backends"] = backends(executor)
    return found


if __name__ == "__main__":
    print(json.dumps(observe()))
