"""The command that runs a model."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from armnn_cl.api import Executor
from armnn_cl.cli import options, output
from armnn_cl.cli.inputs import Inputs, read_feed, read_labels
from armnn_cl.rounding import dequantize
from armnn_cl.tensor import Array, Tensor, TensorInfo

TOP_CLASSES = 5
SHOWN_VALUES = 12


@options.with_shared_options
def run(
    chosen: options.Chosen,
    model: options.Model,
    inputs: Inputs = None,
    labels: Annotated[Path | None, typer.Option(help="A text file of class names; names the top classes.")] = None,
    json: options.Json = False,
) -> None:
    """Run a model on pictures or arrays."""
    names = read_labels(labels) if labels else {}
    with Executor(model, **chosen) as executor:
        results = executor.run(read_feed(inputs or [], executor))
    rows = [_describe(name, values, executor.outputs[name], names) for name, values in results.items()]
    if labels and not any(row["top"] for row in rows):
        output.message(f"warning: no output has one score for each of the {len(names)} labels")
    if json:
        output.as_json({"outputs": rows})
        return
    for row, values in zip(rows, results.values(), strict=True):
        output.line(f"{row['name']}: {row['dtype']}{row['shape']}")
        for entry in row["top"]:
            output.line(f"  {entry['score']:8.4f}  {entry['label']} ({entry['index']})")
        if not row["top"]:
            shown = " ".join(f"{value:.6g}" for value in values.ravel()[:SHOWN_VALUES].tolist())
            output.line(f"  {shown}{' ...' if values.size > SHOWN_VALUES else ''}")


def _describe(name: str, values: Array, info: TensorInfo, labels: dict[int, str]) -> dict[str, Any]:
    # Label files of ImageNet often start with a background class that the model lacks.
    first = int(labels.get(0, "").lower() == "background" and values.size == max(labels))
    top = []
    if labels and values.shape[-1:] == (values.size,) and values.size + first == max(labels) + 1:
        scores = dequantize(values, Tensor(name, TensorInfo(values.shape, info.data_type, info.quantization))).ravel()
        best = np.argsort(-scores, kind="stable")[:TOP_CLASSES].tolist()
        top = [
            {"index": index, "label": labels.get(index + first, "?"), "score": float(scores[index])} for index in best
        ]
    return {"name": name, "dtype": str(values.dtype), "shape": list(values.shape), "top": top}
