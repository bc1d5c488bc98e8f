"""The command that tunes a model's kernels."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from armnn_cl.analysis.tune import Tuning
from armnn_cl.analysis.tuning_file import tuning_path
from armnn_cl.api import TUNING_SECONDS, Executor
from armnn_cl.cli import options, output
from armnn_cl.cli.inputs import Inputs, files_read, read_feed
from armnn_cl.errors import printable
from armnn_cl.writing import Writer

INTERRUPTED = 130
_NAME_WIDTH = 30
_REASONS = {
    "wrong": "gave wrong results",
    "failed": "did not build or run",
    "unchecked": "this data could not check (real inputs may)",
}


@options.with_shared_options
def tune(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="About how long to search.")] = TUNING_SECONDS,
    tuning_file: Annotated[Path | None, typer.Option(help="Store the choice here, not in the data folder.")] = None,
    json: options.Json = False,
) -> None:
    """Find the fastest right kernels on this device, and store the choice."""
    Writer(files_read(model, inputs), make_folders=True).check(tuning_file)
    try:
        with Executor(model, **chosen, tuning_file=tuning_file) as executor:
            result = executor.tune(read_feed(inputs, executor) if inputs else None, budget=budget, progress=True)
    except KeyboardInterrupt:
        output.message(f"interrupted; what was found so far is in {tuning_path(tuning_file)}")
        raise typer.Exit(INTERRUPTED) from None
    (output.as_json if json else _print)(result)


def _print(result: Tuning) -> None:
    changed = sorted((x for x in result.steps if x.chosen != x.default), key=lambda x: x.ms - x.default_ms)
    output.line(f"Device: {result.device}")
    output.line()
    if changed:
        rows = [(f"{x.default_ms:.3f}", f"{x.ms:.3f}", x.default, x.chosen, short_name(x.layers)) for x in changed]
        output.table(["Was ms", "Now ms", "Default", "Chosen", "Layers"], rows, ["Was ms", "Now ms"])
        output.line()
    times = f"{result.tuned_ms:.3f} ms, against {result.untuned_ms:.3f} ms untuned"
    sentences = [
        f"{len(changed)} of {len(result.steps)} kinds of step changed. A run takes {times}."
        if changed
        else f"The default kernels stay. A run takes {result.untuned_ms:.3f} ms."
    ]
    reasons = [reason for step in result.steps for reason in step.rejected.values()]
    sentences += [f"Candidates that {text}: {reasons.count(x)}." for x, text in _REASONS.items() if x in reasons]
    sentences += [f"Note: {note}." for note in result.notes]
    if not result.complete:
        sentences.append("The budget ran out. Tuning again goes on with the untried candidates.")
    for sentence in sentences:
        paragraph(sentence)
    output.line(f"Stored in {result.file}")


def short_name(layers: list[str], width: int = _NAME_WIDTH) -> str:
    """The first layer, and how many follow. Exporters' long names differ at their ends."""
    more = f" +{len(layers) - 1}" if len(layers) > 1 else ""
    name, room = printable(layers[0]), width - len(more)
    return (name if len(name) <= room else f"...{name[3 - room :]}") + more


def paragraph(text: str) -> None:
    """Write sentences, folded for a terminal of 80 columns."""
    for line in textwrap.wrap(printable(text), 80, break_long_words=False, break_on_hyphens=False):
        output.line(line)
