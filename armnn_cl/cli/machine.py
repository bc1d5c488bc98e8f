"""The commands that need no model."""

from dataclasses import asdict

from armnn_cl.cli import output
from armnn_cl.cli.options import Json
from armnn_cl.folders import cache_folder
from armnn_cl.placement.policy import BACKENDS
from armnn_cl.placement.rules import support_matrix
from armnn_cl.placement.targets import target_for


def devices(json: Json = False) -> None:
    """List the OpenCL devices, and say why a GPU is missing."""
    from armnn_cl.runtime.opencl.devices import survey

    found = survey(cache_folder())
    rows = [
        {
            "index": index,
            "name": device.facts.name,
            "platform": device.platform,
            "type": "CPU" if device.facts.is_cpu else "GPU",
            "version": device.handle.version.strip(),
            "target": target_for(device.facts).name,
            "nearest_target": target_for(device.facts).guessed,
            "compute_units": device.facts.compute_units,
            "max_work_group_size": device.facts.limits.group_size,
            "fp16": device.has_half,
            "int8_dot": device.dot_product,
            "images": all(device.facts.limits.image_sides),
        }
        for index, device in enumerate(found.usable)
    ]
    problems = found.problems()
    if json:
        output.as_json(
            {"devices": rows, "unusable": [asdict(device) for device in found.unusable], "problems": problems}
        )
        return
    for row in rows:
        output.line(f"{row['index']}: {row['name']} ({row['type']}{'' if row['index'] else ', the default'})")
        output.line(f"   driver    {row['platform']}, {row['version']}")
        output.line(
            f"   target    {row['target']}{' (the nearest: none is made for it)' if row['nearest_target'] else ''}"
        )
        output.line(
            f"   size      {row['compute_units']} compute units, work-groups of up to {row['max_work_group_size']}"
        )
        output.line(f"   fp16      {'arithmetic' if row['fp16'] else 'storage only'}")
        output.line(f"   int8 dot  {row['int8_dot'] or 'none'}")
    if not rows:
        output.line("There is no OpenCL device.")
    unusable = [str(device) for device in found.unusable]
    for line in unusable:
        output.line(line)
    for problem in problems:
        if problem not in unusable:
            output.message(problem)


def ops(json: Json = False) -> None:
    """Show the input types that each backend accepts for each layer type."""
    matrix = support_matrix()
    if json:
        output.as_json(matrix)
    else:
        rows = ([name, *(" ".join(types[backend]) or "-" for backend in BACKENDS)] for name, types in matrix.items())
        output.table(["Layer", *BACKENDS], rows)
