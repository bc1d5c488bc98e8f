"""Describes a step for the tuning file: what its speed depends on, without names or weights.

Users' files hold these keys, so they must not drift.
"""

import dataclasses

import numpy as np

from armnn_cl.compiler.fusion.steps import Step
from armnn_cl.compiler.kernel import Context
from armnn_cl.ir.graph import Layer
from armnn_cl.ir.packed import as_packed
from armnn_cl.ir.sizes import spelled
from armnn_cl.ir.tensor import Tensor


def tuning_keys(step: Step, context: Context) -> list[str]:
    """Return the keys under which a choice for the step may be stored. The first is its own, with ? for an open size.

    The others have the present sizes. They find what was tuned for just those, also in the two forms that a file of
    version 1 may have for a kernel that takes its sizes as arguments.
    """
    with spelled(lambda size: "?"):
        own = _describe(step, context)
    present = _describe(step, context)
    return list(dict.fromkeys([own, present, f"{present}; general", f"{present}; general; ragged"]))


def _describe(step: Step, context: Context) -> str:
    numbers: dict[Tensor, int] = {}

    def operand(tensor: Tensor) -> str:
        if tensor in numbers:
            return f"#{numbers[tensor]}"
        numbers[tensor] = len(numbers)
        if packed := as_packed(tensor.value):
            return f"constant {tensor.info} of {packed.bits} bits in blocks of {packed.row_block}"
        if tensor.value is not None:
            return f"constant {tensor.info}{' offset' if any(tensor.quantization.zero_points) else ''}"
        return f"{tensor.info}{'' if context.stored(tensor) == tensor.dtype else ' halved'}"

    parts = [
        f"{node.type}({_fields(node.layer)}) {', '.join(map(operand, node.inputs))}"
        f" -> {', '.join(map(operand, node.outputs))}"
        for node in step.nodes
    ]
    return "; ".join([*parts, *["half"] * context.half_arithmetic])


def _fields(layer: Layer) -> str:
    """Defaults are left out, so that a field that a later release adds changes no key."""
    fields = sorted(dataclasses.fields(layer), key=lambda field: field.name)
    texts = {field.name: (_text(getattr(layer, field.name)), _text(field.default)) for field in fields}
    return ", ".join(f"{name}={text}" for name, (text, default) in texts.items() if text != default)


def _text(value: object) -> str:
    """Return the same text for a number of Python's and one of any numpy's."""
    if isinstance(value, tuple):
        return f"[{','.join(map(_text, value))}]"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
