"""The kernels with which a profile measures what a device can do at best."""

import functools

from armnn_cl.compiler.cpu.convolution import DotForm
from armnn_cl.compiler.rendering import render
from armnn_cl.placement.targets import Target
from armnn_cl.runtime.opencl.peaks import READS

DEPTH = 8  # multiply-adds of a chain in one round


def peak_sources(kind: str, target: Target) -> tuple[list[str], int]:
    """Return the programs of which the quickest gives a kind of peak, and a work-item's multiply-adds in one round."""
    width, tile = target.vector_width, target.tiles["integer" if kind == "int8" else "float"][0]
    chains = tile.rows * tile.vectors
    fields = {"rows": tile.rows, "vectors": tile.vectors, "depth": DEPTH, "serial": target.serial}
    products = functools.partial(render, "peak_products", name="peak", **fields)
    if kind == "int8":
        # Bytes that all lanes share cost a CPU a shuffle, but save work for a driver that emulates dot products.
        forms = [products(width=width, dot=DotForm(), shared=shared) for shared in (False, True)]
        if not target.serial:  # a GPU without a dot product multiplies bytes as floats
            forms.append(render("peaks", width=width, chains=chains, depth=4 * DEPTH, reads=READS))
        return forms, 4 * DEPTH * chains * width
    if kind == "float16":
        width = min(2 * width, 16)  # halves fill the same registers
        return [products(width=width, dot=None, shared=False)], DEPTH * chains * width
    return [render("peaks", width=width, chains=chains, depth=DEPTH, reads=READS)], DEPTH * chains * width
