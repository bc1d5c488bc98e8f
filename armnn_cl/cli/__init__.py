"""The `armnn-cl` command."""

import io
import sys
import warnings
from typing import NoReturn

import typer

from armnn_cl.cli import demo, executing, inspection, machine, profiling, running, selftesting, tuning, verifying
from armnn_cl.cli.output import message
from armnn_cl.errors import Error

app = typer.Typer(
    help="Run trained networks on Mali and other OpenCL devices.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    selftesting.selftest,
    machine.devices,
    machine.ops,
    inspection.check,
    running.run,
    profiling.profile,
    verifying.verify,
    tuning.tune,
    inspection.kernels,
):
    app.command()(command)
app.command("exec", context_settings={"allow_interspersed_args": False})(executing.execute)


def main() -> NoReturn:
    """Run the command. Bad use or input ends in one message and exit status 2."""
    warnings.showwarning = lambda text, *_, **__: message(f"warning: {text}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    try:
        app(prog_name="armnn-cl")
    except Error as error:
        message(f"error: {error}")
        sys.exit(2)
    sys.exit(0)
