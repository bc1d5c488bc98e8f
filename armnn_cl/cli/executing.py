"""The `exec` command, which runs someone else's program on the fronts."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from armnn_cl.cli import output
from armnn_cl.cli.options import Device, Target
from armnn_cl.cli.supervising import end_as, holding_signals, supervise
from armnn_cl.compat import _names, _usage
from armnn_cl.compat._common import from_text
from armnn_cl.errors import InputError
from armnn_cl.folders import cache_folder
from armnn_cl.placement.policy import BACKENDS, GPU, Policy
from armnn_cl.placement.targets import load_target
from armnn_cl.writing import Writer

_STARTUP = Path(_names.__file__).absolute().parent / "_startup"
_SHOWN_FALLBACKS = 5  # for each model


def execute(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments.", show_default=False)],
    backends: Annotated[str | None, typer.Option(help="In order of preference, with commas between.")] = None,
    device: Device = None,
    target: Target = None,
    precision: Annotated[str | None, typer.Option(help="fp32, or fp16 for the tensors inside GpuAcc.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Never give a model to the real package.")] = False,
    summary: Annotated[Path | None, typer.Option(help="Also write the final table here, as JSON.")] = None,
) -> None:
    """Run a Python program for ONNX Runtime or LiteRT on the GPU, unchanged, with its child processes."""
    given = {"backends": backends, "device": device, "target": target, "precision": precision}
    environment = os.environ | {f"ARMNN_CL_{name.upper()}": text for name, text in given.items() if text is not None}
    _check_options({name: text for name in given if (text := environment.get(f"ARMNN_CL_{name.upper()}", "").strip())})
    writer = Writer(command)
    writer.check(summary)
    if os.pathsep in str(_STARTUP):
        raise InputError(
            f"armnn_cl is installed in a folder with {os.pathsep!r} in its name, which PYTHONPATH cannot hold"
        )
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    if strict:
        environment[_names.STRICT] = "1"
    with (
        holding_signals() as signals,
        tempfile.TemporaryDirectory(prefix="armnn-cl-", ignore_cleanup_errors=True) as top,
    ):
        # A worker may run as another user. Only the command's processes know the inner folder's name.
        records = Path(tempfile.mkdtemp(dir=top))
        records.chmod(0o1733)
        records.parent.chmod(0o711)
        status = supervise(command, environment | {_usage.FOLDER: str(records)}, signals, records.parent)
        models = _usage.total(records)
        with contextlib.suppress(OSError):  # the terminal may be gone, and the status must still be the command's
            _show(models)
        if summary:
            try:
                writer.write(summary, json.dumps({"models": list(map(_entry, models))}, indent=2).encode() + b"\n")
            except InputError as error:
                output.message(f"error: {error}")
                status = status or 2
    raise typer.Exit(end_as(status))


def _check_options(texts: dict[str, str]) -> None:
    """Refuse now what every session would, since a program may hide their errors."""
    options: dict[str, Any] = from_text(texts)
    policy = Policy(tuple(options.get("backends", BACKENDS)), options.get("precision", "fp32"), {}, {})
    load_target(options.get("target", "generic"))
    if "device" in options and GPU in policy.backends:
        from armnn_cl.runtime.opencl.devices import choose_device, survey

        found = survey(cache_folder())
        choose_device(found.usable, options["device"], found.unusable)


def _entry(usage: _usage.Usage) -> dict[str, object]:
    fields = ("model", "runs", "ms", "gpu_share", "real_runs", "processes", "fallbacks")
    return {field: getattr(usage, field) for field in fields}


def _show(models: list[_usage.Usage]) -> None:
    if not models:
        output.message("armnn-cl: the command ran no model through ONNX Runtime's or LiteRT's Python interface")
        return
    headings = ["Model", "Runs", "ms", "ms a run", f"On {GPU}", "Fallbacks"]
    rows = (
        [x.model, x.runs, f"{x.ms:.1f}", f"{x.ms / x.runs:.2f}", f"{x.gpu_share:.1%}", len(x.fallbacks)]
        if x.runs
        else [x.model, 0, "", "", "", len(x.fallbacks)]
        for x in models
    )
    with contextlib.redirect_stdout(sys.stderr):
        output.table(headings, rows, numbers=headings[1:])
        for usage in (usage for usage in models if usage.fallbacks):
            output.paragraph(f"{usage.model}:")
            for cause in usage.fallbacks[:_SHOWN_FALLBACKS]:
                output.paragraph(cause, indent=2)
            if (more := len(usage.fallbacks) - _SHOWN_FALLBACKS) > 0:
                output.paragraph(f"and {more} more, which --summary lists", indent=2)
        sys.stderr.flush()
