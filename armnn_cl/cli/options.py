"""The arguments and options that mean the same in every command."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from armnn_cl.errors import InputError

Model = Annotated[Path, typer.Argument(help="A .tflite or .onnx file.", show_default=False, readable=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Html = Annotated[Path | None, typer.Option(help="Also write a self-contained page to this file.", show_default=False)]
Device = Annotated[str | None, typer.Option(help="An index from `devices`, or part of a name there.")]
Target = Annotated[str | None, typer.Option(help="Make the kernels for this profile, such as mali-g610.")]
Chosen = dict[str, Any]


def executor_options(
    *,
    backends: Annotated[str, typer.Option(help="In order of preference, with commas between.")] = "GpuAcc,CpuRef",
    device: Device = None,
    target: Target = None,
    precision: Annotated[str, typer.Option(help="fp32, or fp16 for the tensors inside GpuAcc.")] = "fp32",
    shape: Annotated[list[str] | None, typer.Option(metavar="NAME=1,224,224,3", help="An input's open sizes.")] = None,
    override: Annotated[
        list[str] | None,
        typer.Option(metavar="LAYER=CpuRef|fp32", help="Keep a layer, or a layer type, on CpuRef or in float32."),
    ] = None,
    signature: Annotated[str | None, typer.Option(help="Use this signature of the model, with its names.")] = None,
) -> Chosen:
    """The shared options, as keyword arguments for `Executor`."""
    return {
        "backends": [name.strip() for name in backends.split(",")],
        "device": device,
        "target": target,
        "precision": precision,
        "input_shapes": {name: _sizes(text) for name, text in _pairs("--shape", shape).items()},
        "overrides": _pairs("--override", override),
        "signature": signature,
    }


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options. Its first parameter receives what `executor_options` makes of them.

    A parameter of the command's own takes the place of the shared option with its name.
    """
    own, common = (inspect.signature(function).parameters for function in (command, executor_options))
    shared = {name: option for name, option in common.items() if name not in own}
    parameters = [*list(own.values())[1:], *shared.values()]

    def run(**given: Any) -> None:
        command(executor_options(**{name: given.pop(name) for name in shared}), **given)

    # typer reads a command's options from these.
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


def _pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f"{option} is {text!r}; must be NAME=VALUE")
    return dict(text.rpartition("=")[::2] for text in texts or ())


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.replace("x", ",").split(",") if text]
    except ValueError:
        raise InputError(f"--shape has the sizes {text!r}; must be numbers, as in 1,224,224,3") from None
