"""Tests of the LiteRT and ONNX Runtime fronts."""
