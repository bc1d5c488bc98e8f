"""Tests of what layers compute."""
