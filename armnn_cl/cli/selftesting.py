"""The `selftest` command, which prints its findings as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from armnn_cl.cli import options, output

if TYPE_CHECKING:
    from armnn_cl.selftest.run import SelfTest

MOST_PROBLEMS = 30  # in the report; the JSON has them all


def selftest(device: options.Device = None, target: options.Target = None, json: options.Json = False) -> None:
    """Check every kind of kernel on this driver, and time standard networks. Exits with 1 on a wrong result."""
    from armnn_cl.selftest import run

    result = run.selftest(device, target, progress=True)
    if json:
        output.as_json(result)
    else:
        for line in _report(result):
            output.line(line)
    if not result.ok:
        raise typer.Exit(1)


def _report(result: "SelfTest") -> Iterator[str]:
    yield f"## armnn-cl selftest: {'passed' if result.ok else 'FAILED'}"
    yield from _table(["Machine", "Value"], ((name.capitalize(), text) for name, text in result.machine.items()))
    yield from _table(["Kernels", "Steps compared", "Wrong"], ((x.name, x.steps, x.wrong) for x in result.kernels))
    if result.peak_gbps is not None:
        rates = [(kind, f"{rate:.1f} G{'' if kind == 'int8' else 'FL'}OP/s") for kind, rate in result.peaks.items()]
        yield from _table(["Peak", "Rate"], [*rates, ("memory", f"{result.peak_gbps:.1f} GB/s")])
    if result.networks:
        rows = (
            (
                x.name,
                x.precision,
                f"{x.error:.1e}",
                f"{x.ms:.1f}",
                f"{x.onnxruntime_ms:.1f}" if x.onnxruntime_ms else "-",
            )
            for x in result.networks
        )
        yield from _table(["Network", "Precision", "Error", "ms", "ONNX Runtime on the CPU, fp32, ms"], rows)
    problems = result.problems[:MOST_PROBLEMS]
    if more := len(result.problems) - len(problems):
        problems.append(f"{more} more are listed by --json.")
    for heading, texts in (("Problems", problems), ("Notes", result.notes)):
        if texts:
            yield from ("", f"### {heading}", "", *(f"- {_plain(text)}" for text in texts))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield ""
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(_plain(str(cell)) for cell in row)} |"


def _plain(text: str) -> str:
    """Return text that Markdown shows as it is, on one line. An underscore within a word needs no escape."""
    return re.sub(r"[\\`*<>\[\]|&~$@]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
