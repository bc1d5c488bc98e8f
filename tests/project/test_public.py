"""Pins what programs may rely on.

`python -m tests.project.test_public` adds what is new to the list; nothing may leave it.
"""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import typer

import armnn_cl
from armnn_cl.cli import app
from armnn_cl.cli.demo import MODEL
from armnn_cl.ir.graph import Layer

LIST = Path(__file__).with_name("public.txt")
MODULES = ["", ".layers", ".compat", ".compat.litert", ".compat.onnxruntime", ".compat.onnx_backend"]
INTERNAL = ("armnn_cl.Network.state", "armnn_cl.Network.results")  # for the importers; no doc offers them


def parameters(name, function):
    """A line for each, so that a new one changes none."""
    yield name
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
        yield f"{name}({place}: {parameter.replace(annotation=parameter.empty)})"


def members(name, value):
    is_class = inspect.isclass(value)
    if not callable(value) or (is_class and issubclass(value, Exception)):
        yield name + (f" < {value.__base__.__name__}" if is_class else "")
    elif is_class and issubclass(value, enum.Enum):
        yield from (f"{name}.{member}" for member in value.__members__)
    else:
        yield from parameters(name, value)
        for member, found in inspect.getmembers(value) if is_class and not issubclass(value, Layer) else ():
            if not member.startswith("_"):
                yield from parameters(f"{name}.{member}", found) if inspect.isfunction(found) else [f"{name}.{member}"]


def python_names():
    for module in (importlib.import_module(f"armnn_cl{part}") for part in MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    with armnn_cl.Executor(MODEL, ["CpuRef"]) as executor:
        yield from (f"armnn_cl.Executor.{name}" for name in vars(executor) if not name.startswith("_"))
    yield from (f"armnn_cl.TensorInfo.{field.name}" for field in dataclasses.fields(armnn_cl.TensorInfo))


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"armnn-cl {name}"
        yield from (f"armnn-cl {name} {flag}" for parameter in command.params for flag in parameter.opts)


def keys(path, value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys(f"{path}.{key}", inner) if key not in ("rejected", "overrides", "peaks") else ()
    for item in value if isinstance(value, list) else ():
        yield from keys(f"{path}[]", item)


def json_keys(folder):
    (folder / "inputs").mkdir()
    (info,) = (tensor.info for tensor in armnn_cl.load(MODEL).inputs.values())
    np.save(folder / "inputs/one.npy", np.zeros(info.shape, info.dtype))
    (folder / "labels.txt").write_text("\n".join("abcdefghij"))
    for name, *arguments in [
        ["devices"],
        ["check", MODEL, "--override", "Softmax=CpuRef"],
        ["check", MODEL, "--target", "generic,cpu"],
        ["run", MODEL, "--labels", folder / "labels.txt"],
        ["run", MODEL, folder / "inputs"],
        ["profile", MODEL, "--runs", 1, "--save", folder / "saved.json"],
        ["profile", MODEL, "--runs", 1, "--compare", folder / "saved.json"],
        ["verify", MODEL],
        ["tune", MODEL, "--budget", 0.01, "--tuning-file", folder / "tuning.json"],
        ["kernels", MODEL, "--target", "generic", "-o", folder / "kernels"],
    ]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            app([name, *map(str, arguments), "--json"], standalone_mode=False)
        yield from keys(f"armnn-cl {name} --json ", json.loads(printed.getvalue()))


def surface(folder):
    return {line for line in (*python_names(), *flags(), *json_keys(folder)) if not line.startswith(INTERNAL)}


def test_the_public_surface_is_the_listed_one(tmp_path):
    found, listed = surface(tmp_path), set(LIST.read_text().splitlines())
    assert not listed - found, "these are gone, and programs may rely on them"
    assert not found - listed, "these are new: make them private, or run `python -m tests.project.test_public`"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        LIST.write_text(
            "".join(f"{line}\n" for line in sorted({*surface(Path(scratch)), *LIST.read_text().splitlines()}))
        )
