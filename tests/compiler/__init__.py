"""Tests of fusion, lowering and the generated kernels."""
