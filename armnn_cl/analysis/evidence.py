"""Saves a wrong step as one file, from which someone without the model or the device can study it."""

import dataclasses
import importlib.metadata
import io
import json
import os
import zipfile
from collections.abc import Mapping

import numpy as np

from armnn_cl.analysis.tuning_file import identity
from armnn_cl.checking.comparison import Comparison
from armnn_cl.ir.tensor import Array, Tensor
from armnn_cl.options import Setup
from armnn_cl.runtime.timing import Timing, Values
from armnn_cl.writing import Writer

VERSION = 1
MOST_BYTES = 20_000_000  # of arrays; bug trackers take files of 25 MB
MOST_ELEMENTS = 1000  # wrong ones of each result; the reference gives the rest from the inputs


def save_step(
    path: str | os.PathLike[str], setup: Setup, step: Timing, stored: Values, results: Mapping[Tensor, Comparison]
) -> None:
    """Write a zip file with step.json, kernel.cl and .npy arrays. Nothing else of the model is in it."""
    touched = dict.fromkeys(tensor for node in step.nodes for tensor in (*node.inputs, *node.outputs))
    names = {tensor: f"tensor{number}" for number, tensor in enumerate(touched)}
    arrays: dict[str, Array] = {}
    for tensor, name in names.items():
        if (result := results.get(tensor)) is not None:
            wrong = arrays[f"{name}_wrong_at"] = result.wrong[:MOST_ELEMENTS]
            arrays |= {f"{name}_found": result.ours.flat[wrong], f"{name}_right": result.expected.value.flat[wrong]}
        elif (array := stored.get(tensor, tensor.value)) is not None:
            arrays[name] = array
    left_out = []
    while sum(array.nbytes for array in arrays.values()) > MOST_BYTES:
        left_out.append(max(arrays, key=lambda name: arrays[name].nbytes))
        del arrays[left_out[-1]]
    description = {
        "version": VERSION,
        "armnn_cl": importlib.metadata.version("armnn-cl"),
        **identity(setup),
        "kernel": step.kernel,
        "candidate": step.label,
        "layers": [
            {
                "name": node.name,
                "type": node.type,
                "fields": {
                    field.name: repr(getattr(node.layer, field.name)) for field in dataclasses.fields(node.layer)
                },
                "inputs": [names[tensor] for tensor in node.inputs],
                "outputs": [names[tensor] for tensor in node.outputs],
            }
            for node in step.nodes
        ],
        "tensors": {name: _described(tensor) for tensor, name in names.items()},
        "left_out": left_out,
    }
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("step.json", json.dumps(description, indent=1))
        archive.writestr("kernel.cl", step.source)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)
    Writer().write(path, contents.getvalue())


def _described(tensor: Tensor) -> dict[str, object]:
    quantization = tensor.info.quantization
    return {
        "shape": tensor.shape,
        "data_type": str(tensor.data_type),
        "quantization": quantization and dataclasses.asdict(quantization),
        "constant": tensor.value is not None,
    }
