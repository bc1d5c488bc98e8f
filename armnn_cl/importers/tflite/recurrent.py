"""Converters for the recurrent operators."""
