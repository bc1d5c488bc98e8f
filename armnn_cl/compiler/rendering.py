"""Turns the templates of `kernels_cl/` into text. An open size comes out as the name of a kernel's argument."""

import enum
import functools
import hashlib
import uuid
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import numpy as np
from mako.lookup import TemplateLookup

from armnn_cl.compiler import template_functions
from armnn_cl.folders import data_folder
from armnn_cl.ir import sizes
from armnn_cl.ir.expressions import Polynomial
from armnn_cl.ir.reals import Real
from armnn_cl.ir.sizes import Size

_UNNAMED = "UNNAMED"


class Kernel(NamedTuple):
    """A kernel's name, which stands for its text; its source; and the open sizes that it reads, by `size_name`."""

    name: str
    source: str
    sizes: list[int]


Rendered = dict[object, Kernel]  # by all that a kernel's text depends on, so that like layers are rendered once


def size_name(number: int) -> str:
    """Return the name of the argument that has a kernel's n-th open size."""
    return f"open{number}"


def render(template: str, **fields: object) -> str:
    """Return the text of a template that is no single kernel."""
    return _indented(_template(template).render(**fields))


def render_kernel(template: str, rendered: Rendered, fields: dict[str, object]) -> Kernel:
    """Return the kernel that a template gives for these fields."""
    found: dict[Polynomial, tuple[str, int]] = {}

    def spell(size: Size) -> str:
        return found.setdefault(size.terms, (size_name(len(found)), size))[0]

    if (key := (template, _visible(fields))) not in rendered:
        with sizes.spelled(spell):
            text = _template(template).render(name=_UNNAMED, **fields)
        rendered[key] = Kernel(*_named(template, text), [size for _, size in found.values()])
    return rendered[key]


def for_group(name: str, source: str, group: tuple[int, int]) -> tuple[str, str]:
    """Return the name and the source of a kernel's version that runs only in this work-group."""
    head = f"kernel __attribute__((reqd_work_group_size({group[0]}, {group[1]}, 1))) void {_UNNAMED}("
    return _named(name.rpartition("_")[0], source.replace(name, _UNNAMED).replace(f"kernel void {_UNNAMED}(", head))


def _visible(value: Any) -> object:
    """Return all that a template may read of a field. No weight or argument is part of it, so like layers match."""
    if isinstance(value, Size | Real):
        return value.terms if isinstance(value, Size) else value.atom
    if value is None or isinstance(value, int | str | float | np.generic | np.iinfo | enum.Enum):
        return repr(value)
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
    name = f"{template.rpartition('/')[2]}_{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    return name, text.replace(_UNNAMED, name)


def _template(name: str) -> Any:
    return _templates().get_template(f"/{name}.mako")


@functools.cache
def _templates() -> Any:
    imports = [f"from {template_functions.__name__} import {', '.join(template_functions.__all__)}"]
    return TemplateLookup(
        [str(data_folder("kernels_cl"))], imports=imports, strict_undefined=True, filesystem_checks=False
    )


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
