"""Tests of the check that a new kernel passes before it is trusted."""
