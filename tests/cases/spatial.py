"""Pooling and resizing."""

from tests.cases.drawing import ODD_SIZES, USUAL, case


def pool(draw, dtype, operator):
    height, width, padding = draw.size(1, 4), draw.size(1, 4), draw.pick(0, 1)
    shape = (
        draw.size(1, 2),
        height * padding + draw.size(1, 6),
        width * padding + draw.size(1, 6),
        draw.pick(*ODD_SIZES),
    )
    source = draw.source(shape, dtype)
    options = {"filterHeight": height, "filterWidth": width, "strideH": draw.size(1, 3), "strideW": draw.size(1, 3)}
    options |= {"padding": padding, "fusedActivationFunction": draw.activation()}
    return draw.operator(operator, [source], [draw.like(source)], "Pool2D", **options)


def resize(draw, dtype, operator, kind, *modes):
    source = draw.source((draw.size(1, 2), draw.size(1, 7), draw.size(1, 7), draw.pick(*ODD_SIZES)), dtype)
    size = draw.integers([draw.size(1, 13), draw.size(1, 13)])
    corners, centres = draw.pick((False, False), (True, False), (False, True), *modes)
    return draw.operator(
        operator, [source, size], [draw.like(source)], kind, alignCorners=corners, halfPixelCenters=centres
    )


@case(*USUAL)
def max_pool(draw, dtype):
    return pool(draw, dtype, "MAX_POOL_2D")


@case(*USUAL)
def average_pool(draw, dtype):
    return pool(draw, dtype, "AVERAGE_POOL_2D")


@case(*USUAL)
def resize_bilinear(draw, dtype):
    return resize(draw, dtype, "RESIZE_BILINEAR", "ResizeBilinear")


@case(*USUAL)
def resize_nearest(draw, dtype):
    return resize(draw, dtype, "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", (True, True))
