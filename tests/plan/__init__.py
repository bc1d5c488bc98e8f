"""Tests of plans and their store."""
