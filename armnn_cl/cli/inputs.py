"""Turns the files that a user names into a model's inputs."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from armnn_cl.api import Executor, accepted_random_feed, assumed_shapes
from armnn_cl.cli import arrays, output
from armnn_cl.cli.model_files import model_files
from armnn_cl.cli.pictures import picture_suffixes, read_picture
from armnn_cl.errors import InputError
from armnn_cl.ir.pictures import Fit
from armnn_cl.ir.pixels import Scaling
from armnn_cl.ir.tensor import Array, TensorInfo

Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        help="Pictures, .npy or .npz files, in the inputs' order or as NAME=FILE; seeded random data without any.",
        show_default=False,
    ),
]
ScalingOf = Callable[[str], Scaling | None]  # asked, by its name, for each input that gets a picture
_NAMED_AT_MOST = 5  # of the files that a folder's run leaves out


class Source(NamedTuple):
    """A file or a folder, and the input that it is for, if the user says."""

    name: str | None
    path: Path


def random_input(info: TensorInfo, seed: int = 0) -> Array:
    """Seeded values: floats in [0, 1), 8-bit values over their range, and other integers small enough for indices."""
    generator, shape = np.random.default_rng(seed), [1 if size is None else size for size in info.shape]
    if info.dtype.kind == "f":
        return np.asarray(generator.random(shape), info.dtype)
    return np.asarray(generator.integers(0, 256 if info.quantization else 2, shape)).astype(info.dtype)


def read_feed(files: Sequence[str | Path], executor: Executor) -> dict[str, Array]:
    """The arrays for arguments that are each FILE or NAME=FILE."""
    return read_sources([parse_source(str(file), executor.inputs) for file in files], executor)


def files_read(model: Path, arguments: Sequence[str] | None, *others: Path | None) -> Iterator[Path]:
    """Yield each file that a command may read. The model is not loaded yet, so any "=" may end an input's name."""
    yield from model_files(model)
    yield from filter(None, others)
    for parts in (text.split("=") for text in arguments or ()):
        yield from (Path(os.path.expanduser("=".join(parts[x:]))) for x in range(len(parts)))  # noqa: PTH111


def parse_source(text: str, inputs: Mapping[str, TensorInfo]) -> Source:
    """Split NAME=FILE. Both may hold "=" themselves, so a file that exists wins, and then the longest name."""
    if "=" not in text or os.path.lexists(text):
        name, file = None, text
    elif names := [name for name in inputs if text.startswith(f"{name}=")]:
        name = max(names, key=len)
        file = text[len(name) + 1 :]
    else:
        raise InputError(f"{text!r} is no file, and names no input; {_listed(inputs)}")
    if not file:  # it would stand for the current folder
        raise InputError(f"{text!r} names no file")
    return Source(name, Path(os.path.expanduser(file)))  # noqa: PTH111 - a shell leaves NAME=~/FILE as it is


def read_sources(
    sources: Sequence[Source], executor: Executor, scaling: ScalingOf = lambda name: None, fit: Fit | None = None
) -> dict[str, Array]:
    """An array for each input; or, if there is no file, random data of the sizes that the report assumes."""
    inputs = executor.inputs
    if not sources:
        sized = {name: replace(inputs[name], shape=shape) for name, shape in assumed_shapes(executor).items()}
        drawn = {name: random_input(info, seed) for seed, (name, info) in enumerate(sized.items())}
        return accepted_random_feed(executor, drawn)
    named: dict[str, Path | Array] = {}
    unnamed: list[Path | Array] = []
    for source in sources:
        for name, content in _contents(source, inputs):
            if name is None:
                unnamed.append(content)
            elif name in named:
                raise InputError(f"input {name!r} is given twice")
            else:
                named[name] = content
    rest = [name for name in inputs if name not in named]
    if len(unnamed) > len(rest):
        count = len(named) + len(unnamed)
        raise InputError(f"{count} {'files' if count == len(sources) else 'arrays'} are given, but {_listed(inputs)}")
    if len(unnamed) < len(rest):
        raise InputError(f"nothing is given for input {rest[len(unnamed)]!r}; {_listed(inputs)}")
    given = named | dict(zip(rest, unnamed, strict=True))
    return {name: _fitted(given[name], name, info, scaling, fit) for name, info in inputs.items()}


def folder_files(folder: Path, without: Path | None) -> list[Path]:
    """The pictures and arrays in a folder and below it, by name, apart from hidden ones and the folder `without`."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename!r}: {error.strerror}")

    suffixes, files, others = picture_suffixes().union(arrays.SUFFIXES), list[Path](), list[Path]()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        below = [Path(parent, name) for name in folders if not name.startswith(".")]
        folders[:] = [path.name for path in below if not (without and path.resolve() == without.resolve())]
        others += [path for path in below if path.is_symlink()]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            (files if file.suffix.lower() in suffixes and not file.is_fifo() else others).append(file)
    if not files:
        raise InputError(f"there are no pictures, .npy or .npz files in {str(folder)!r}")
    if others:
        shown = ", ".join(repr(str(file)) for file in sorted(others)[:_NAMED_AT_MOST])
        more = f" and {len(others) - _NAMED_AT_MOST} more" if len(others) > _NAMED_AT_MOST else ""
        output.message(f"warning: left out, as no pictures or arrays: {shown}{more}")
    return sorted(files)


def _contents(source: Source, inputs: Mapping[str, TensorInfo]) -> list[tuple[str | None, Path | Array]]:
    """What a file gives, and to which inputs. A picture stays a path, since its reading depends on the input."""
    name, file = source
    if file.suffix.lower() != ".npz":
        return [(name, arrays.read_array(file) if file.suffix.lower() == ".npy" else file)]
    archive = arrays.read_archive(file)
    wanted = list(inputs) if name is None else [name]
    if keys := [key for key in archive if key in wanted]:
        if name is None and (unused := [key for key in archive if key not in keys]):
            output.message(f"warning: the model has no input for the arrays {', '.join(map(repr, unused))}")
        return [(key, archive[key]) for key in keys]
    in_order = name is None and list(archive) == [f"arr_{index}" for index in range(len(archive))]  # savez's own names
    if len(archive) == 1 or (archive and in_order):
        return [(name, array) for array in archive.values()]
    held = ", ".join(map(repr, archive)) or "no array"
    raise InputError(f"{str(file)!r} holds {held}; must hold one array, or some of {', '.join(map(repr, wanted))}")


def _fitted(content: Path | Array, name: str, info: TensorInfo, scaling: ScalingOf, fit: Fit | None) -> Array:
    """A picture is fitted to the input. An array only gets a missing batch axis, and this machine's byte order."""
    if isinstance(content, Path):
        return read_picture(content, info, scaling(name), fit)
    array = content if content.dtype.isnative else content.astype(content.dtype.newbyteorder("="))
    return array[None] if array.ndim + 1 == len(info.shape) and info.shape[0] in (1, None) else array


def _listed(inputs: Mapping[str, TensorInfo]) -> str:
    return f"the model's inputs are {', '.join(map(repr, inputs))}"
