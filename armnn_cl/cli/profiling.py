"""The command that times a model."""

from typing import Annotated

import typer

from armnn_cl.analysis.profile import Profile
from armnn_cl.api import Executor
from armnn_cl.cli import options, output
from armnn_cl.cli.inputs import Inputs, read_feed


def print_profile(result: Profile) -> None:
    """A row for each step, then the totals."""
    total = sum(step.ms for step in result.steps)
    rows = [
        (f"{step.ms:.3f}", f"{step.ms / total if total else 0:.1%}", step.backend, step.kernel, ", ".join(step.layers))
        for step in result.steps
    ]
    output.table(["ms", "Share", "Backend", "Kernel", "Layers"], rows, ["ms", "Share"])
    output.line()
    output.line(
        f"The steps take {total:.3f} ms and a whole run {result.wall_ms:.3f} ms (medians of {result.runs} runs)."
    )


@options.with_shared_options
def profile(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    runs: Annotated[int, typer.Option(help="How many runs to take the median of.", min=1)] = 20,
    json: options.Json = False,
) -> None:
    """Time each kernel."""
    with Executor(model, **chosen) as executor:
        result = executor.profile(read_feed(inputs or [], executor), runs)
    if result.device and not json:
        output.line(f"Device: {result.device}")
        output.line()
    (output.as_json if json else print_profile)(result)
