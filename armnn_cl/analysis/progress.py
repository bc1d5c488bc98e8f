"""The progress bar of the long commands."""

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str, int, int | None], None]]:
    """Give a function that shows a text, the parts that are done, and their total, on standard error."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Drawing takes the interpreter from the thread that is being timed, so it is rare.
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=1, disable=not shown)
    task = bar.add_task("", total=None)
    with bar if shown else contextlib.nullcontext():
        yield lambda text, done, total: bar.update(task, description=text, completed=done, total=total, refresh=True)
