"""Lays a graph out from left to right, and wraps it like lines of text, since networks are long and thin."""

import heapq
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_cl.placement.report import LayerReport

WIDTH = 1200
MOST_SPELLED_OUT = 120  # layers; a larger graph has small boxes with initials
BOX_HEIGHT, LANE_HEIGHT, BAND_GAP = 18, 22, 14


@dataclass(frozen=True)
class Box:
    """A layer's top left corner and its label."""

    x: int
    y: int
    label: str


@dataclass(frozen=True)
class Graph:
    """A box for each layer, all edges as one SVG path, and the heights at which a new band starts."""

    boxes: list[Box]
    edges: str
    breaks: list[int]
    box_width: int
    height: int
    width: int = WIDTH
    box_height: int = BOX_HEIGHT


def lay_out(layers: Sequence[LayerReport]) -> Graph:
    """A layer keeps its lane until its last reader, so that no edge passes behind a box."""
    parents = _parents(layers)
    columns = _columns(parents)
    ends = list(columns)  # the last column in which a layer or its edges take up its lane
    for index, own in enumerate(parents):
        for parent in own:
            ends[parent] = max(ends[parent], columns[index] - 1)
    lanes = _lanes(columns, ends)

    spelled = len(layers) <= MOST_SPELLED_OUT
    pitch, gap = (120, 18) if spelled else (48, 12)
    across = WIDTH // pitch
    spans = [range(column // across, end // across + 1) for column, end in zip(columns, ends, strict=True)]
    depths = [1] * (max(columns, default=0) // across + 1)
    for index, own in enumerate(parents):
        for band in spans[index]:
            depths[band] = max(depths[band], lanes[index] + 1)
        band = spans[index][0]  # an edge may enter it from the band before
        depths[band] = max([depths[band], *(lanes[parent] + 1 for parent in own)])
    tops = [0, *itertools.accumulate(depth * LANE_HEIGHT + BAND_GAP for depth in depths)]

    def middle(band: int, lane: int) -> int:
        return tops[band] + BAND_GAP // 2 + lane * LANE_HEIGHT + LANE_HEIGHT // 2

    boxes, edges = [], []
    read = {parent for own in parents for parent in own}
    for index, layer in enumerate(layers):
        band, left = columns[index] // across, columns[index] % across * pitch
        y = middle(band, lanes[index])
        boxes.append(Box(left + gap, y - BOX_HEIGHT // 2, _label(layer, spelled)))
        for parent in parents[index]:
            start = middle(band, lanes[parent])
            edges.append(f"M{left} {start}C{left + gap // 2} {start} {left + gap // 2} {y} {left + gap} {y}")
        for crossed in spans[index] if index in read else ():
            right = min(ends[index] + 1 - crossed * across, across) * pitch
            edges.append(f"M{left + pitch if crossed == band else 0} {middle(crossed, lanes[index])}H{right}")
    return Graph(boxes, "".join(edges), tops[1:-1], pitch - gap, tops[-1])


def _parents(layers: Sequence[LayerReport]) -> list[list[int]]:
    latest: dict[str, int] = {}
    parents = []
    for index, layer in enumerate(layers):
        parents.append([latest[name] for name in layer.reads if name in latest])
        latest[layer.name] = index
    return parents


def _columns(parents: Sequence[Sequence[int]]) -> list[int]:
    """Behind all that a layer reads, or if it reads none, just before its first reader."""
    columns: list[int] = []
    for own in parents:
        columns.append(1 + max((columns[parent] for parent in own), default=-1))
    wanted: dict[int, int] = {}
    for index in reversed(range(len(parents))):
        if not parents[index]:
            columns[index] = wanted.get(index, 0)
        for parent in parents[index]:
            wanted[parent] = min(wanted.get(parent, columns[index]), columns[index] - 1)
    return columns


def _lanes(columns: Sequence[int], ends: Sequence[int]) -> list[int]:
    """The topmost lane that is free in a layer's column."""
    lanes, fresh = [0] * len(columns), itertools.count()
    free: list[int] = []
    taken: list[tuple[int, int]] = []
    for index in sorted(range(len(columns)), key=columns.__getitem__):
        while taken and taken[0][0] < columns[index]:
            heapq.heappush(free, heapq.heappop(taken)[1])
        lanes[index] = heapq.heappop(free) if free else next(fresh)
        heapq.heappush(taken, (ends[index], lanes[index]))
    return lanes


def _label(layer: LayerReport, spelled: bool) -> str:
    name = layer.operation or layer.type
    if spelled:
        name = name.replace("Convolution", "Conv").replace("Conv2d", "Conv").replace("Normalization", "Norm")
        return name if len(name) <= 14 else f"{name[:13]}…"
    initials = re.findall("[A-Z]", name)
    return "".join(initials[:3]) if len(initials) > 1 else name[:4]
