"""Judges kernels by the reference: the tolerances, and the check that a new kernel passes before it is trusted."""
