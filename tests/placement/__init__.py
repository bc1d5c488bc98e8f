"""Tests of the rules, the targets and the choice of a backend."""
