"""Measurements of a plan."""
