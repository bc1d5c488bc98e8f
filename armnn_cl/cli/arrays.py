"""Reads and writes numpy's .npy and .npz files."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from armnn_cl.cli import output
from armnn_cl.cli.files import file_errors
from armnn_cl.errors import printable
from armnn_cl.ir.tensor import Array
from armnn_cl.writing import Writer

SUFFIXES = (".npy", ".npz")
_FOREIGN = 2  # a dtype's `isbuiltin`, if another package than numpy defines it
_LONGEST_KEY = 4096  # characters; a name in a zip file holds 65,535 bytes


def read_array(file: Path) -> Array:
    """The array of a .npy file. Pickled objects are refused."""
    with file_errors("read", file), file.open("rb") as stream:
        return np.asarray(np.lib.format.read_array(stream))


def read_archive(file: Path) -> dict[str, Array]:
    """The arrays of a .npz file, by name."""
    with file_errors("read", file), zipfile.ZipFile(file) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        return {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in members}


def write_arrays(file: Path, arrays: Mapping[str, Array], writer: Writer) -> None:
    """Save the one array as .npy, or all as .npz. numpy's `savez` would take some names for its own arguments."""
    contents = io.BytesIO()
    # numpy's format has no bfloat16, and no floats of 8 bits.
    stored = {name: x.astype(np.float32) if x.dtype.isbuiltin == _FOREIGN else x for name, x in arrays.items()}
    if file.suffix.lower() == ".npy":
        (array,) = stored.values()
        np.save(contents, array)
    else:
        with zipfile.ZipFile(contents, "w") as archive:
            for name, key in _keys(list(stored)).items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, stored[name])
    writer.write(file, contents.getvalue())


def _keys(names: list[str]) -> dict[str, str]:
    """Each name itself, unless a zip file cannot hold it, or numpy would take "x.npy" for "x"."""
    keys, taken = {name: name for name in names}, set(names)
    for name in names:
        key = printable(name)[:_LONGEST_KEY]
        if key != name or (name.endswith(".npy") and name.removesuffix(".npy") in taken):
            while key in taken or key.endswith(".npy") or f"{key}.npy" in taken:
                key += "_"
            keys[name] = key
            taken.add(key)
            output.message(f"warning: output {name!r} is saved as {key!r}")
    return keys
