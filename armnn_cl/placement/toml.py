"""Reads the files of `rules/`."""

import sys
from typing import Any

from armnn_cl.folders import data_folder

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_rules(name: str) -> dict[str, Any]:
    """Return the contents of `rules/<name>.toml`."""
    with (data_folder("rules") / f"{name}.toml").open("rb") as file:
        contents: dict[str, Any] = tomllib.load(file)
    return contents
