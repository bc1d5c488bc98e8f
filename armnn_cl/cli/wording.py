"""Numbers and layers in words, alike in a terminal and on the page."""

from collections.abc import Iterator, Sequence

from armnn_cl.placement.policy import GPU
from armnn_cl.placement.report import Cause, LayerReport, Report, Share


def amount(value: float, unit: str) -> str:
    """Three digits and a decimal prefix: 1.23 MB."""
    rounded = float(f"{value:.3g}")
    power = sum(rounded >= 1000**exponent for exponent in range(1, 6))
    return f"{rounded / 1000**power:g} {' kMGTP'[power].strip()}{unit}"


def percent(share: float) -> str:
    """A share that reads as none or all only if it is."""
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    """1 layer, 2 layers."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def brief(name: str, most: int = 60) -> str:
    """A long name's most telling part. TFLite joins the names of fused operators with ";", and a path ends in it."""
    if len(name) <= most:
        return name
    first = f"{name.partition(';')[0]};…" if ";" in name else name
    return first if len(first) <= most else f"…{first[1 - most :]}"


def place_of(layer: LayerReport) -> str:
    """What follows a layer's name: its type, and where it runs."""
    return f"({layer.type}) {f'runs on {layer.backend}' if layer.backend else 'has no backend'}"


def verdict(report: Report) -> str:
    """The report in a sentence or two."""
    counts = {share.backend: share.layers for share in report.shares}
    stranded = f" No backend runs {counts[None]} of them." if None in counts else ""
    return f"{counts.get(GPU, 0)} of {len(report.layers)} layers run on {GPU}.{stranded}"


def crossings(report: Report) -> str:
    """How many segments there are, and what is copied between them."""
    size = amount(_crossing_bytes(report), "B")
    between = f", with {size} crossing between them" if len(report.segments) > 1 else ""
    return f"{counted(len(report.segments), 'segment')}{between}"


def cases(report: Report) -> Iterator[tuple[Cause, dict[tuple[str, ...], list[LayerReport]]]]:
    """Each cause with its layers, grouped by their reasons of that cause."""
    causes = {reason: index for index, cause in enumerate(report.causes) for reason in cause.reasons}
    groups: list[dict[tuple[str, ...], list[LayerReport]]] = [{} for _ in report.causes]
    for layer in report.layers:
        for index in {causes[reason] for reason in layer.reasons}:
            groups[index].setdefault(tuple(x for x in layer.reasons if causes[x] == index), []).append(layer)
    return zip(report.causes, groups, strict=True)


def comparison(reports: Sequence[Report]) -> list[list[str]]:
    """A table with a column for each report's target. Its first row has the headings."""
    shares = [{share.backend: share for share in report.shares} for report in reports]
    rows = [["", *(str(report.target) for report in reports)]]
    for backend in dict.fromkeys(backend for own in shares for backend in own):
        found = [own.get(backend, Share(backend, 0, 0, 0, 0)) for own in shares]
        rows.append([f"Layers on {backend or 'no backend'}", *(str(share.layers) for share in found)])
        rows.append(["  their arithmetic", *(percent(share.flop_share) for share in found)])
    rows.append(["Segments", *(str(len(report.segments)) for report in reports)])
    rows.append(["Crossing", *(amount(_crossing_bytes(report), "B") for report in reports)])
    return rows


def _crossing_bytes(report: Report) -> int:
    return sum(part.crossing_bytes for part in report.segments)
