"""Fronts with other libraries' interfaces."""

from armnn_cl.compat._names import install

__all__ = ["install"]
