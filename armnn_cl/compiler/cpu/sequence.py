"""Joins a plan's kernels into one, for a CPU runtime; `plan/joined.py` says why."""

from collections.abc import Sequence

from armnn_cl.compiler.kernel import Launch
from armnn_cl.compiler.rendering import render
from armnn_cl.placement.targets import Target
from armnn_cl.plan import joined

PATIENCE = 1 << 18  # spins: some milliseconds


def joined_source(distinct: Sequence[Launch], target: Target) -> str:
    """Return the kernel `sequence`, which runs any launches of these kernels as a table describes them."""
    return render("cpu/sequence", distinct=distinct, workers=target.compute_units, patience=PATIENCE, layout=joined)
