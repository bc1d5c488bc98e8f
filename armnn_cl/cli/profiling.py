"""The command that times a model."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import typer

from armnn_cl.analysis.baseline import compare, read_saved
from armnn_cl.analysis.trace import trace
from armnn_cl.api import Executor, kernel_sources
from armnn_cl.cli import options, output
from armnn_cl.cli.inputs import Inputs, files_read, read_feed
from armnn_cl.cli.page import write_page
from armnn_cl.cli.profile_text import print_comparison, print_profile
from armnn_cl.writing import Writer


def _file(flag: str, purpose: str) -> Any:
    return typer.Option(flag, metavar="FILE", help=purpose, show_default=False, readable=False)


@options.with_shared_options
def profile(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    runs: Annotated[int, typer.Option(help="How many runs to take the median of.", min=1)] = 20,
    json: options.Json = False,
    save_file: Annotated[Path | None, _file("--save", "Also write the JSON to this file, for --compare.")] = None,
    saved_file: Annotated[Path | None, _file("--compare", "Set the run beside this saved one.")] = None,
    trace_file: Annotated[Path | None, _file("--trace", "Also write a timeline that Perfetto opens.")] = None,
    html: options.Html = None,
) -> None:
    """Time each step: where the time goes, and what to do about it."""
    writer = Writer(files_read(model, inputs, saved_file))
    writer.check(save_file, trace_file, html)
    saved = saved_file and read_saved(saved_file)
    with Executor(model, **chosen) as executor:
        feed = read_feed(inputs or [], executor)
        result, report = executor.profile(feed, runs), executor.report
        sources = kernel_sources(executor, feed) if html else None
    comparison = saved and compare(saved, result)
    if json:
        output.as_json(asdict(result) | ({"comparison": comparison} if comparison else {}))
    elif comparison:
        print_comparison(result, comparison)
    else:
        print_profile(result, report)
    if save_file:
        writer.write(save_file, _encoded(asdict(result)))
    if trace_file:
        writer.write(trace_file, _encoded(trace(result)))
    if html:
        write_page(html, report, profile=result, sources=sources, title=model.name)


def _encoded(fields: dict[str, Any]) -> bytes:
    return dumps(fields, indent=2).encode() + b"\n"
