"""Turns the templates of `kernels_cl/` into text, which a plan remembers: like layers and later loads need no mako."""

import enum
import functools
import hashlib
import uuid
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from armnn_cl.folders import data_folder

SIZES = "open_sizes"  # the parameter from which a general kernel reads its sizes
_UNNAMED = "UNNAMED"
_CASTS = {"": "", "u": "(uint)", ".0f": "(float)"}

Rendered = dict[str, Any]  # by a digest of all that a text depends on, besides `fingerprint`; JSON can hold it


def render(template: str, rendered: Rendered | None = None, **fields: object) -> str:
    """The text of a template that is no single kernel."""
    known, key = {} if rendered is None else rendered, _key(template, fields)
    if key not in known:
        known[key] = _indented(_template(template).render(**fields))
    return str(known[key])


def render_kernel(
    template: str, rendered: Rendered, general: bool, fields: dict[str, object]
) -> tuple[str, str, list[int]]:
    """A kernel's name, which stands for its text; its source; and its table of sizes."""
    sizes: list[int] = []

    def sized(size: int, suffix: str = "") -> str:
        if not general:
            return f"{size}{suffix}"
        sizes.append(int(size))
        return f"{_CASTS[suffix]}{SIZES}[{len(sizes) - 1}]"

    if (key := _key(template, fields)) not in rendered:
        text = _template(template).render(name=_UNNAMED, general=general, sized=sized, **fields)
        rendered[key] = *_named(template, text), sizes or [0]
    name, source, table = rendered[key]
    return name, source, table


@functools.cache
def fingerprint() -> str:
    """What stands for this copy of the templates, and of the code that they call."""
    package = Path(__file__).parent.parent
    files = [*data_folder("kernels_cl").glob("*.mako"), *package.glob("codegen/**/*.py"), *package.glob("layers/*.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def _key(template: str, fields: dict[str, object]) -> str:
    return hashlib.sha256(repr((template, _visible(fields))).encode()).hexdigest()


def _visible(value: Any) -> object:
    """All that a template may read of a field. Like layers look the same: no weight or argument is part of it."""
    if value is None or isinstance(value, int | str | float | np.generic | np.iinfo | enum.Enum):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(_visible, value))
    if isinstance(value, dict):
        return tuple(value), tuple(map(_visible, value.values()))
    if hasattr(value, "visible"):
        return type(value).__name__, _visible(value.visible)
    if is_dataclass(value):
        return type(value).__name__, _visible(vars(value))
    return uuid.uuid4()  # like nothing else


@functools.lru_cache(maxsize=1024)
def _named(template: str, raw: str) -> tuple[str, str]:
    text = _indented(raw)
    name = f"{template}_{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    return name, text.replace(_UNNAMED, name)


def _template(name: str) -> Any:
    return _templates().get_template(f"{name}.mako")


@functools.cache
def _templates() -> Any:
    from mako.lookup import TemplateLookup

    return TemplateLookup([str(data_folder("kernels_cl"))], strict_undefined=True, filesystem_checks=False)


def _indented(text: str) -> str:
    """Templates are indented by their own structure; this indents their output by its braces."""
    lines: list[str] = []
    depth = 0
    for line in map(str.strip, text.splitlines()):
        if line:
            level = 0 if line.startswith("#") else depth - line.startswith(("}", ")"))
            lines.append("    " * level + line)
            depth += line.count("{") + line.count("(") - line.count("}") - line.count(")")
        elif lines and lines[-1] and not lines[-1].endswith("{"):
            lines.append("")
    return "\n".join(lines).rstrip() + "\n"
