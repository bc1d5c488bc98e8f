"""The arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from armnn_cl.errors import InputError

Model = Annotated[Path, typer.Argument(help="A .tflite file.", show_default=False, readable=False)]
Inputs = Annotated[
    list[Path] | None,
    typer.Argument(help="A picture or a .npy file for each input; seeded random data without any.", show_default=False),
]
Backends = Annotated[str, typer.Option(help="In order of preference, with commas between.")]
Device = Annotated[str | None, typer.Option(help="An index from `devices`, or part of a device's or platform's name.")]
Target = Annotated[str | None, typer.Option(help="Make the kernels for this profile, such as mali-g610.")]
Precision = Annotated[str, typer.Option(help="fp32, or fp16 for the tensors inside GpuAcc.")]
Shapes = Annotated[list[str] | None, typer.Option("--shape", metavar="NAME=1,224,224,3", help="An input's open sizes.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--override", metavar="LAYER=CpuRef|fp32", help="Keep a layer, or a layer type, on CpuRef or in float32."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DEFAULT_BACKENDS = "GpuAcc,CpuRef"


def keywords(
    backends: str,
    device: str | None,
    target: str | None,
    precision: str,
    shapes: list[str] | None,
    overrides: list[str] | None,
) -> dict[str, Any]:
    """The shared options, as keyword arguments of `Executor` and `check`."""
    return {
        "backends": [name.strip() for name in backends.split(",")],
        "device": device,
        "target": target,
        "precision": precision,
        "input_shapes": {name: _sizes(text) for name, text in _pairs("--shape", shapes).items()},
        "overrides": _pairs("--override", overrides),
    }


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
