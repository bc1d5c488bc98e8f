"""The functions that every template may call. A plain comparison of an open size is right too, but adds a guard."""

from armnn_cl.ir.sizes import ceiling, is_open, known_equal, known_multiple, maximum, minimum

__all__ = ["ceiling", "floating", "is_open", "known_equal", "known_multiple", "maximum", "minimum", "unsigned"]


def unsigned(size: int) -> str:
    """Return a size as a C expression of the type uint."""
    return f"(uint){size}" if is_open(size) else f"{size}u"


def floating(size: int) -> str:
    """Return a size as a C expression of the type float."""
    return f"(float){size}" if is_open(size) else f"{size}.0f"
