"""Tests of the rewrites of a network."""
