"""The commands that look at a model without running it."""

from collections.abc import Iterable, Sequence
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from armnn_cl.cli import options, output, wording
from armnn_cl.cli.files import file_errors
from armnn_cl.cli.launches import launch_rows
from armnn_cl.cli.model_files import model_files
from armnn_cl.cli.page import write_page
from armnn_cl.cli.placement import print_comparison
from armnn_cl.cli.placement import print_placement as print_placement
from armnn_cl.errors import InputError
from armnn_cl.options import Setup
from armnn_cl.placement.policy import GPU, known_backend
from armnn_cl.placement.report import Report
from armnn_cl.placement.scheduler import require_placed
from armnn_cl.placement.targets import load_target
from armnn_cl.plan.format import Plan, Step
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

    def set_up(name: str | None) -> Setup:
        settings: options.Chosen = chosen | {"target": name}
        return Setup(model, **settings, use_device=chosen["device"] is not None)

    setup = set_up(targets[0] if targets else None)
    reports = [setup.check(), *(set_up(name).check() for name in targets[1:])]
    if html:
        _write_forecast(html, model, reports, [plan for plan, _ in setup.compiler.forecast_plans()])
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


def _write_forecast(path: Path, model: Path, reports: Sequence[Report], plans: Sequence[Plan]) -> None:
    steps = [
        {"layers": _layers(plan, step), "kernel": "+".join(kernel.name for kernel in plan.kernels_of(step))}
        for plan in plans
        for step in plan.steps
    ]
    write_page(path, reports[0], sources=_sources(plans), title=model.name, steps=steps, others=reports[1:])


def _layers(plan: Plan, step: Step) -> list[str]:
    return [plan.nodes[index].name for index in step.nodes]


def _sources(plans: Iterable[Plan]) -> dict[str, str]:
    return {kernel.name: kernel.source for plan in plans for kernel in plan.kernels}


@options.with_shared_options
def kernels(
    chosen: options.Chosen,
    model: options.Model,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.", show_default=False)],
    keep_open: Annotated[
        bool, typer.Option("--open", help="Give the kernels that serve any size, launched at the sizes of --shape.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Write each distinct kernel to a .cl file, and the launches to launches.json. Needs no device with --target."""
    at = {name: tuple(shape) for name, shape in chosen["input_shapes"].items()} if keep_open else {}
    settings: options.Chosen = chosen | {"input_shapes": {}} if keep_open else chosen
    setup = Setup(model, **settings, use_device=chosen["target"] is None or chosen["device"] is not None)
    if setup.target is None:
        raise InputError(f"there are no kernels without {GPU} and a device; choose one with --target")
    plans = list(setup.compiler.forecast_plans(at))
    require_placed((x.type, x.name, x.reasons) for x in setup.check().layers if x.backend is None)
    with file_errors("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
    sources = _sources(plan for plan, _ in plans)
    rows = [row for plan, numbers in plans for row in launch_rows(plan, numbers, setup.target.launch_work)]
    listing = {"target": setup.target.name, "launches": rows}
    files = {folder / f"{name}.cl": source for name, source in sources.items()}
    files[folder / "launches.json"] = dumps(listing) + "\n"
    writer = Writer(model_files(model))
    writer.check(*files)
    for file, text in files.items():
        writer.write(file, text.encode())
    if json:
        output.as_json(listing)
    else:
        output.line(
            f"Wrote {len(sources)} kernels for {setup.target.name} to {folder}. A run has {len(rows)} launches."
        )
