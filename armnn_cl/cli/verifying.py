"""The command that compares a model's kernels with the reference."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from armnn_cl.analysis.verify import Verification
from armnn_cl.api import Executor
from armnn_cl.checking.comparison import UNBOUNDED
from armnn_cl.cli import options, output
from armnn_cl.cli.inputs import Inputs, files_read, read_feed
from armnn_cl.cli.tuning import paragraph, short_name
from armnn_cl.cli.wording import counted
from armnn_cl.writing import Writer


@options.with_shared_options
def verify(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    save: Annotated[Path | None, typer.Option(help="Write the first wrong step to this zip file.")] = None,
    html: options.Html = None,
    json: options.Json = False,
) -> None:
    """Compare each GPU step with the reference. Exits with 1 on a difference."""
    Writer(files_read(model, inputs)).check(save, html)
    with Executor(model, **chosen) as executor:
        result = executor.verify(read_feed(inputs or [], executor), save=save)
        report = executor.report
    if json:
        output.as_json({name: value for name, value in vars(result).items() if name != "sources"})
    else:
        _print_steps(result)
        _print_verdict(result, save)
    if html:
        from armnn_cl.cli.page import write_page

        write_page(html, report, verification=result, sources=result.sources, title=model.name)
    raise typer.Exit(0 if result.ok else 1)


def _print_steps(result: Verification) -> None:
    output.line(f"Device: {result.device}")
    output.line()
    rows = [
        (
            number,
            "WRONG" if not step.ok else "ok" if step.checked else "skipped",
            _error(step.error, step.unit) if step.checked else "",
            _error(step.accumulated, step.unit),
            short_name(step.layers, 40),
        )
        for number, step in enumerate(result.steps, 1)
    ]
    if rows:
        output.table(["Step", "Result", "Own error", "So far", "Layers"], rows, ["Step", "Own error", "So far"])
        output.line()
    if any(step.unit == "relative" for step in result.steps):
        paragraph("A float's error is relative to the largest value of its tensor.")


def _print_verdict(result: Verification, save: Path | None) -> None:
    if result.first_wrong is not None:
        step, wrong = result.steps[result.first_wrong], sum(not step.ok for step in result.steps)
        output.line(
            f"Wrong: {wrong} of {counted(len(result.steps), 'step')}. The first is step {result.first_wrong + 1}."
        )
        for name in step.layers:
            output.line(f"  Layer:  {name}")
        output.line(f"  Kernel: {step.kernel}")
        for part in str(step.problem).split("; "):
            output.line(f"  {part[0].upper()}{part[1:]}.")
        output.line(f"It is saved in {save}" if save else "--save FILE.zip writes it out for a bug report.")
    elif result.ok and result.steps:
        output.line(f"Every step agrees with the reference ({sum(x.checked for x in result.steps)} compared).")
    if result.first_wrong is None and result.precision == "fp16" and result.drift:
        output.line(f"The results have an error of {_error(result.drift, 'relative')}.")
    for note in result.notes:
        paragraph(f"Note: {note}.")
    if result.overrides:
        output.line()
        output.line("With these further options, a run was checked and found right:")
        output.line("  " + " ".join(f"--override {_quoted(f'{x}={way}')}" for x, way in result.overrides.items()))


def _error(error: float, unit: str) -> str:
    if error >= UNBOUNDED:
        return "inf"
    return "0" if not error else counted(int(error), "step") if unit == "steps" else f"{error:.1e}"


def _quoted(word: str) -> str:
    """One word of a shell's command. Control characters are spelled so that bash and zsh read them back."""
    if word.isprintable():
        return shlex.quote(word)
    plain = (x if x.isprintable() and x not in "\\'" else "".join(f"\\x{b:02x}" for b in x.encode()) for x in word)
    return f"$'{''.join(plain)}'"
