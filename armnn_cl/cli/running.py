"""The command that runs a model."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import typer

from armnn_cl.api import Executor
from armnn_cl.cli import arrays, options, output
from armnn_cl.cli.files import file_errors
from armnn_cl.cli.inputs import Inputs, Source, files_read, folder_files, parse_source, read_sources
from armnn_cl.cli.labels import class_names, read_labels
from armnn_cl.cli.model_hints import Hints, read_hints
from armnn_cl.cli.pictures import default_scaling, parse_scaling
from armnn_cl.errors import Error, InputError
from armnn_cl.ir.pictures import Fit, Picture
from armnn_cl.ir.pixels import Scaling
from armnn_cl.ir.rounding import dequantize
from armnn_cl.ir.tensor import Array, Tensor, TensorInfo
from armnn_cl.writing import Writer

TOP_CLASSES = 5
SHOWN_VALUES = 12
Row = dict[str, Any]


@options.with_shared_options
def run(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    labels: Annotated[Path | None, typer.Option(help="A file of class names, in place of the model's own.")] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="Subtract this from pixels of 0 to 255; one number serves all.")
    ] = None,
    std: Annotated[str | None, typer.Option(metavar="R,G,B", help="Then divide the pixels by this.")] = None,
    fit: Annotated[
        str | None, typer.Option(metavar="stretch|letterbox|crop", help="Resize pictures as camera frames are resized.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the outputs in this .npz file, .npy file or folder.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Run a model on pictures or arrays, or on each in a folder."""
    names, scaling = read_labels(labels) if labels else {}, parse_scaling(mean, std)
    how = None if fit is None else Picture(fit=cast(Fit, fit)).fit
    writer = Writer(files_read(model, inputs, labels), arrays=True, make_folders=True)
    if save and not os.path.isdir(save):  # noqa: PTH112 - pathlib's may raise
        writer.check(save if save.suffix.lower() in arrays.SUFFIXES else save / "outputs.npz")
    with Executor(model, **chosen) as executor:
        runner = _Runner(executor, writer, scaling, how, names, read_hints(model, chosen["signature"], executor), json)
        sources = [parse_source(text, executor.inputs) for text in inputs or ()]
        if (scaling or how) and all(source.path.suffix.lower() in arrays.SUFFIXES for source in sources):
            output.message(
                f"warning: {'--mean and --std are' if scaling else '--fit is'} for pictures, and there is none"
            )
        folders = []
        for source in sources:
            with file_errors("read", source.path):
                source.path.stat()
                folders += [source] if source.path.is_dir() else []
        if len(folders) > 1:
            raise InputError(f"{len(folders)} folders are given; only one input can come from a folder")
        if folders:
            runner.run_folder(sources, folders[0], save)
            return
        rows = runner.run(sources, _destination(save, sources, executor) if save else None)
    if json:
        output.as_json({"outputs": rows})


@dataclass
class _Runner:
    """What the runs of one command share."""

    executor: Executor
    writer: Writer
    scaling: Scaling | None
    fit: Fit | None
    labels: dict[int, str]
    hints: Hints
    json: bool
    warned_of_labels: bool = False
    notes: dict[str, bool] = field(default_factory=dict)  # each with whether it was printed

    def run(self, sources: Sequence[Source], destination: Path | None, heading: str | None = None) -> list[Row]:
        """Run once, save the outputs, and describe them."""
        self.writer.check(destination)
        results = self.executor.run(read_sources(sources, self.executor, self._scaling, self.fit))
        for note in [note for note, printed in self.notes.items() if not printed]:
            output.message(f"note: {note}")
            self.notes[note] = True
        if destination:
            arrays.write_arrays(destination, results, self.writer)
        rows = [
            _describe(name, values, self.executor.outputs[name], self.labels or self.hints.labels.get(name, {}))
            for name, values in results.items()
        ]
        if self.labels and not self.warned_of_labels and not any(row["top"] for row in rows):
            output.message(f"warning: no output has one score for each of the {len(self.labels)} labels")
            self.warned_of_labels = True
        if not self.json:
            if heading:
                output.line(heading)
            for row, values in zip(rows, results.values(), strict=True):
                _print(row, values, "  " if heading else "")
        return rows

    def run_folder(self, sources: Sequence[Source], folder: Source, save: Path | None) -> None:
        """Run on each file of one input's folder. A file that fails is reported, and the rest still run."""
        if save and (save.suffix.lower() in arrays.SUFFIXES or save.resolve() == folder.path.resolve()):
            raise InputError(f"-o is {str(save)!r}; for a folder of inputs it must be another folder")
        files, entries = folder_files(folder.path, save), list[Row]()
        self.writer.protect(files)
        if save:
            with file_errors("write to", save):
                save.mkdir(parents=True, exist_ok=True)
        for file in _with_progress(files):
            own = [source._replace(path=file) if source is folder else source for source in sources]
            entries.append({"file": str(file), "outputs": [], "error": None})
            self.executor.reset_state()  # a file's result must not depend on its neighbours
            try:
                # With its suffix in the name, cat.png does not replace cat.jpg.
                destination = save / f"{file.relative_to(folder.path)}.npz" if save else None
                entries[-1]["outputs"] = self.run(own, destination, str(file))
            except Error as error:
                entries[-1]["error"] = text = str(error)
                output.message(f"error: {text}" if repr(str(file)) in text else f"error: {str(file)!r}: {text}")
        if self.json:
            output.as_json({"files": entries})
        if failed := sum(entry["error"] is not None for entry in entries):
            raise InputError(f"{failed} of the {len(files)} files failed")

    def _scaling(self, name: str) -> Scaling | None:
        """Return the user's scaling for an input, or else the model's. Without either, note what is assumed."""
        if self.scaling:
            return self.scaling
        scaling, note = default_scaling(name, self.executor.inputs[name], self.hints.scalings.get(name))
        if note:
            self.notes.setdefault(note, False)
        return scaling


def _destination(save: Path, sources: Sequence[Source], executor: Executor) -> Path:
    """The file for one run's outputs."""
    with file_errors("write", save):
        if save.is_dir() or save.suffix.lower() not in arrays.SUFFIXES:
            save /= f"{sources[0].path.name if sources else 'outputs'}.npz"
        elif save.suffix.lower() == ".npy" and len(executor.outputs) != 1:
            raise InputError(f"the model has {len(executor.outputs)} outputs; name a .npz file, which holds them all")
    return save


def _with_progress(files: Sequence[Path]) -> Iterator[Path]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    # Results for the same terminal go through the bar, which keeps below them. Piped ones must not.
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as progress:
        yield from progress.track(files)


def _describe(name: str, values: Array, info: TensorInfo, labels: dict[int, str]) -> Row:
    top = []
    if values.size in values.shape and (names := class_names(labels, values.size)):
        scores = dequantize(values, Tensor(name, TensorInfo(values.shape, info.data_type, info.quantization))).ravel()
        best = np.argsort(-scores, kind="stable")[:TOP_CLASSES].tolist()
        top = [{"index": index, "label": names.get(index, "?"), "score": float(scores[index])} for index in best]
    return {"name": name, "dtype": str(values.dtype), "shape": list(values.shape), "top": top}


def _print(row: Row, values: Array, indent: str) -> None:
    output.line(f"{indent}{row['name']}: {row['dtype']}{row['shape']}")
    for entry in row["top"]:
        output.line(f"{indent}  {entry['score']:8.4f}  {entry['label']} ({entry['index']})")
    if not row["top"]:
        shown = " ".join(f"{value:.6g}" for value in values.ravel()[:SHOWN_VALUES].tolist())
        output.line(f"{indent}  {shown}{' ...' if values.size > SHOWN_VALUES else ''}")
