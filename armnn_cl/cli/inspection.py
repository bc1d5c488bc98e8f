"""The commands that look at a model without running it."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from armnn_cl import api
from armnn_cl.cli import options, output
from armnn_cl.codegen.lowering import Lowering
from armnn_cl.errors import InputError
from armnn_cl.options import Setup
from armnn_cl.report import Report
from armnn_cl.scheduler import segment
from armnn_cl.support.rules import GPU


def print_placement(report: Report) -> None:
    """Where the layers run, by type, then each refusal."""
    if report.device:
        output.line(f"Device: {report.device}")
    if report.target:
        output.line(f"Target: {report.target}, {report.precision}")
    for note in report.notes:
        output.line(f"Note: {note}")
    output.line()
    counts = Counter((layer.type, layer.backend or "none") for layer in report.layers)
    output.table(["Layer type", "Backend", "Layers"], [(*key, count) for key, count in counts.items()], ["Layers"])
    for layer in report.layers:
        if layer.reasons:
            output.line()
            output.line(
                f"{layer.name} ({layer.type}) {f'runs on {layer.backend}' if layer.backend else 'has no backend'}:"
            )
            for reason in layer.reasons:
                output.line(f"  {reason}")
    output.line()
    output.line(f"{sum(layer.backend == GPU for layer in report.layers)} of {len(report.layers)} layers run on {GPU}.")


@options.with_shared_options
def check(
    chosen: options.Chosen,
    model: options.Model,
    json: options.Json = False,
) -> None:
    """Say where each layer would run, and why. Exits 1 if one has no backend."""
    report = api.check(model, **chosen)
    (output.as_json if json else print_placement)(report)
    if any(layer.backend is None for layer in report.layers):
        raise typer.Exit(1)


@options.with_shared_options
def kernels(
    chosen: options.Chosen,
    model: options.Model,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.", show_default=False)],
    json: options.Json = False,
) -> None:
    """Write each distinct kernel to a .cl file. Needs no device with --target."""
    setup = Setup(model, **chosen, use_device=chosen["target"] is None or chosen["device"] is not None)
    if setup.target is None:
        raise InputError(f"there are no kernels without {GPU} and a device; choose one with --target")
    launches = []
    for network in setup.forecast({}).stages:
        segments = [part for part in segment(network, setup.place(network)) if part.backend == GPU]
        lowering = Lowering(segments, setup.target, setup.policy)
        launches += [(step, launch) for step in lowering.steps for launch in next(lowering.candidates(step)).launches]
    sources = {launch.name: launch.source for _, launch in launches}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in sources.items():
            (folder / f"{name}.cl").write_text(source, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {str(folder)!r}: {error.strerror}") from None
    rows = [
        {
            "kernel": launch.name,
            "layers": [node.name for node in step.nodes],
            "global_size": size,
            "local_size": launch.group,
        }
        for step, launch in launches
        for _, size in launch.ranges(launch.group, setup.target)
    ]
    if json:
        output.as_json({"target": setup.target.name, "launches": rows})
    else:
        output.line(
            f"Wrote {len(sources)} kernels for {setup.target.name} to {folder}. A run has {len(rows)} launches."
        )
