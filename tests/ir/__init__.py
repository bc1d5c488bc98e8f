"""Tests of the graph, its tensors and its sizes."""
