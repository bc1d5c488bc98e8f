"""The commands that look at a model without running it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from armnn_cl.cli import options, output, wording
from armnn_cl.cli.files import file_errors
from armnn_cl.cli.page import write_page
from armnn_cl.cli.placement import print_comparison
from armnn_cl.cli.placement import print_placement as print_placement
from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Launch
from armnn_cl.compiler.lowering import Lowering
from armnn_cl.errors import InputError
from armnn_cl.importers.origin import model_files
from armnn_cl.options import Forecast, Setup
from armnn_cl.placement.report import Report, segments_of
from armnn_cl.placement.rules import GPU, known_backend
from armnn_cl.placement.scheduler import require_placed
from armnn_cl.placement.targets import load_target
from armnn_cl.writing import Writer


@options.with_shared_options
def check(
    chosen: options.Chosen,
    model: options.Model,
    require: Annotated[
        str | None, typer.Option(metavar="BACKEND", help="Exit 1 unless every layer runs on it, such as GpuAcc.")
    ] = None,
    json: options.Json = False,
    html: options.Html = None,
    target: Annotated[
        list[str] | None, typer.Option(help="Check for this profile, such as mali-g610. Repeat it to compare several.")
    ] = None,
) -> None:
    """Say where each layer would run, and why. Exits 1 if one has no backend."""
    Writer(model_files(model)).check(html)
    if require is not None:
        known_backend(require)
    targets = list(dict.fromkeys(name.strip() for names in target or () for name in names.split(",")))
    for name in targets:  # before the model is read for the first of them
        load_target(name)
    if len(targets) > 1 and GPU not in chosen["backends"]:
        raise InputError(f"there are no targets to compare without {GPU} among the backends")

    def look(name: str | None) -> tuple[Setup, Forecast]:
        settings: options.Chosen = chosen | {"target": name}
        setup = Setup(model, **settings, use_device=chosen["device"] is not None)
        return setup, setup.checked_forecast()

    setup, forecast = look(targets[0] if targets else None)
    reports = [setup.report(forecast), *(other.report(seen) for other, seen in map(look, targets[1:]))]
    if html:
        _write_forecast(html, model, reports, list(_lowered(setup, forecast)))
    if len(reports) == 1:
        (output.as_json if json else print_placement)(reports[0])
    elif json:
        output.as_json({"targets": reports})
    else:
        print_comparison(reports)

    failed = any(layer.backend is None for report in reports for layer in report.layers)
    for report in reports if require else ():
        if elsewhere := sum(layer.backend != require for layer in report.layers):
            where = f" for {report.target}" if len(reports) > 1 else ""
            output.message(f"{require} is required, but does not run {wording.counted(elsewhere, 'layer')}{where}")
            failed = True
    if failed:
        raise typer.Exit(1)


def _write_forecast(
    path: Path, model: Path, reports: Sequence[Report], lowered: Sequence[tuple[Step, Sequence[Launch]]]
) -> None:
    sources = {launch.name: launch.source for _, launches in lowered for launch in launches}
    steps = [
        {"layers": [node.name for node in step.nodes], "kernel": "+".join(dict.fromkeys(x.name for x in launches))}
        for step, launches in lowered
    ]
    write_page(path, reports[0], sources=sources, title=model.name, steps=steps, others=reports[1:])


def _lowered(setup: Setup, forecast: Forecast) -> Iterator[tuple[Step, Sequence[Launch]]]:
    """GpuAcc's steps, each with the launches of its first candidate."""
    if setup.target is None:
        return
    for stage in forecast.stages:
        segments = [part for part in segments_of(stage, forecast.placements) if part.backend == GPU]
        lowering = Lowering(segments, setup.target, setup.policy)
        for step in lowering.steps:
            yield step, next(lowering.candidates(step)).launches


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
    forecast = setup.forecast({})
    require_placed({node: forecast.placements[node] for stage in forecast.stages for node in stage.nodes})
    with file_errors("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
    launches = [(step, launch) for step, own in _lowered(setup, forecast) for launch in own]
    sources = {launch.name: launch.source for _, launch in launches}
    files = {folder / f"{name}.cl": source for name, source in sources.items()}
    writer = Writer(model_files(model))
    writer.check(*files)
    for file, source in files.items():
        writer.write(file, source.encode())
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
