"""Tests of the project's docs, examples and public names."""
